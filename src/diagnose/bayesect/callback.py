"""Apply the body of a function to each value of a JSON list on stdin, and print the results as one.

The arguments are the name of the function's parameter and its body.
"""

from __future__ import annotations

import sys

# The project's own modules must not stand in for the standard ones.
sys.path = [folder for folder in sys.path if folder]


def main(parameter: str, body: str) -> None:
    import json
    import textwrap

    source = f"def callback({parameter}):\n{textwrap.indent(textwrap.dedent(body), '  ')}"
    try:
        code = compile(source, "<callback>", "exec")
    except SyntaxError as error:
        # `return 10 if CONDITION` plainly means to leave the other commits alone.
        try:
            code = compile(f"{source.rstrip()} else None", "<callback>", "exec")
        except SyntaxError:
            raise error from None
    scope: dict[str, object] = {}
    exec(code, scope)  # noqa: S102 - running what the user typed is the point.
    callback = scope["callback"]
    assert callable(callback)
    results, sys.stdout = sys.stdout, sys.stderr
    weights = [callback(value) for value in json.load(sys.stdin.buffer)]
    json.dump([int(weight) if isinstance(weight, bool) else weight for weight in weights], results)


main(*sys.argv[1:])
