#!/usr/bin/env python3
"""Time `analyze` beside a Python loop that only calls `json.loads`, and measure its memory on 1,000 and 10,000 files.

The runs are those in a folder, or else generated ones in mini-swe-agent's format. Links to them make up the numbers.
The goal is twice the loop's speed, with memory that does not grow.
"""

from __future__ import annotations

import argparse
import itertools
import json
import random
import statistics
import sys
from pathlib import Path

from place import Place, scratch
from work import SHAPES, WORDS

LOOP = """
import json, os, sys
for folder, _, names in os.walk(sys.argv[1]):
    for name in names:
        with open(os.path.join(folder, name), "rb") as file:
            for record in file if name.endswith(".jsonl") else [file.read()]:
                json.loads(record)
"""
GOAL_RATIO, ROUNDS = 2, 7


def code(lines: int, luck: random.Random) -> list[str]:
    return [luck.choice(SHAPES).format(*luck.choices(WORDS, k=3), luck.randrange(9999)) + "\n" for _ in range(lines)]


def exchange(luck: random.Random) -> tuple[str, str]:
    """A command and its output."""
    file, start, lines = f"src/{luck.choice(WORDS)}.py", luck.randint(1, 900), code(luck.randint(10, 90), luck)
    span, text = f"{start},{start + len(lines) - 1}p", "".join(lines)
    return luck.choice([
        (f"sed -n '{span}' {file}", text),
        (f"nl -ba {file} | sed -n '{span}'", "".join(f"{number:6}\t{line}" for number, line in enumerate(lines, start))),
        (f"grep -rn {luck.choice(WORDS)} src", "".join(f"{file}:{luck.randint(1, 900)}:{line}" for line in lines[:8])),
        (f"cat <<'EOF' > check.py\n{text}EOF", ""),
        (f"sed -i '{start}s/None/0/' {file}", ""),
        ("python check.py", text),
        ("python -m pytest -q", text),
    ])


def generated_run(luck: random.Random) -> str:
    messages: list[object] = [{"role": "user", "content": " ".join(luck.choices(WORDS, k=900))}]
    for _ in range(luck.randint(15, 60)):
        command, output = exchange(luck)
        reply = {"role": "assistant", "content": f"{' '.join(luck.choices(WORDS, k=80))}\n```bash\n{command}\n```"}
        usage = {"prompt_tokens": luck.randrange(90_000), "completion_tokens": luck.randrange(900)}
        messages += [reply | {"extra": {"response": {"model": "scripted", "choices": [{"message": reply}], "usage": usage}}},
                     {"role": "user", "content": f"<returncode>0</returncode>\n<output>\n{output}</output>"}]
    return json.dumps({"info": {"exit_status": "Submitted"}, "messages": messages, "trajectory_format": "mini-swe-agent-1"},
                      indent=2)


def linked(place: Place, files: list[Path], count: int) -> Path:
    folder = place.root / f"runs-{count}"
    folder.mkdir()
    for number, file in zip(range(count), itertools.cycle(files)):
        (folder / f"{number}-{file.name}").symlink_to(file.resolve())
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="trajectories, and no other JSON")
    parser.add_argument("--bin", type=Path, default=Path("target/release"), help="the folder of the programs")
    options = parser.parse_args()
    with scratch(options.bin) as place:
        folder, luck = options.folder or place.root / "generated", random.Random(0)
        if not options.folder:
            folder.mkdir()
            for number in range(200):
                (folder / f"{number}.traj.json").write_text(generated_run(luck))
        files = sorted(file for file in folder.rglob("*") if file.suffix in (".json", ".jsonl", ".traj"))
        few, many = linked(place, files, 1000), linked(place, files, 10_000)
        analyze = ["agentcov", "analyze", "--out", "tables"]
        turns = [(place.seconds(sys.executable, "-c", LOOP, few), place.seconds(*analyze, few)) for _ in range(ROUNDS)]
        loop, ours = (statistics.median(side) for side in zip(*turns))
        megabytes = sum(file.stat().st_size for file in few.iterdir()) / 1e6
        print(f"1,000 files, {megabytes:.0f} MB: json.loads {loop:.2f} s, analyze {ours:.2f} s, "
              f"{loop / ours:.2f} times as fast (goal {GOAL_RATIO})")
        for label, runs in (("1,000", few), ("10,000", many)):
            cost = place.cost(*analyze, runs)
            print(f"{label} files: {cost.seconds:.2f} s, peak {cost.peak_bytes / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
