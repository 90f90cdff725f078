#!/usr/bin/env python3
"""Measures what the versions of large files cost: in the store, in a bundle, and in memory.

A case is MEGABYTES:VERSIONS[:FILES]. Each version changes one line of one file, between the hooks of a command.
Sizes are also given in copies, where one copy is the store with only the first snapshot. Needs GNU time.
"""

from __future__ import annotations

import argparse
import random
from collections.abc import Iterator
from pathlib import Path

from place import Cost, Place, scratch
from work import WORDS, Work, hook, make_project

CASES = ["1:199", "8:59:3", "60:19"]
VERSIONS_IN_A_TURN = 5
MAX_COPIES = 1.5
# Until `gc`, any store may have this much in small loose objects.
SLACK_BYTES = 2 << 20
MAX_PEAK_BYTES = 500e6


def row(luck: random.Random) -> bytes:
    return f"{luck.getrandbits(40)},{luck.choice(WORDS)},{luck.choice(WORDS)},{luck.random():.6f},{luck.randrange(9999)}\n".encode()


def record(work: Work, files: list[Path], versions: range) -> None:
    """A turn that the last version does not complete is left open."""
    place, luck = work.place, work.luck
    program = hook(place, "claude")
    for version in versions:
        if version % VERSIONS_IN_A_TURN == 0:
            work.fire(program, "UserPromptSubmit", prompt="Correct the data.")
        call = {"tool_name": "Bash", "tool_use_id": f"call_{version}", "tool_input": {"command": "./correct.sh"}}
        work.fire(program, "PreToolUse", **call)
        file = files[version % len(files)]
        content = file.read_bytes()
        start = content.rfind(b"\n", 0, luck.randrange(len(content))) + 1
        file.write_bytes(content[:start] + row(luck) + content[content.index(b"\n", start) + 1:])
        work.fire(program, "PostToolUse", **call, tool_response="")
        if (version + 1) % VERSIONS_IN_A_TURN == 0:
            work.fire(program, "Stop")
            place.settle()


def measure(place: Place, megabytes: float, versions: int, count: int, luck: random.Random) -> Iterator[tuple[str, int, Cost | None]]:
    """Each piece of work, with the bytes that it leaves and its cost."""
    def objects(project: Path) -> int:
        return 1024 * int(place.run("du", "-sk", project / ".agentcov/store/shadow_git").split()[0])

    files = [place.root / f"table{number}.csv" for number in range(count)]
    for file in files:
        with file.open("wb") as out:
            while out.tell() < megabytes * 1e6:
                out.write(b"".join(row(luck) for _ in range(1000)))
    work = Work(place, make_project(place, "50", luck), luck)
    cost = place.cost("agentbisect", "status")
    yield "first snapshot", objects(place.root), cost
    whole_turns = (versions - 1) // VERSIONS_IN_A_TURN * VERSIONS_IN_A_TURN
    record(work, files, range(whole_turns))
    place.run("agentcov", "refresh")
    yield "whole turns, with no `gc`", objects(place.root), None
    record(work, files, range(whole_turns, versions))
    cost = place.cost("agentbisect", "gc")
    yield "`gc` during the last turn", objects(place.root), cost
    bundle, theirs = place.home / "session.bisect.zip", place.home / "theirs"
    cost = place.cost("agentbisect", "bundle", "export", "--output", bundle)
    yield "`bundle export`", bundle.stat().st_size, cost
    cost = place.cost("agentbisect", "bundle", "import", bundle, theirs)
    yield "`bundle import`", objects(theirs), cost
    if any(file.read_bytes() != (theirs / file.name).read_bytes() for file in files):
        raise RuntimeError("the imported files differ")
    cost = place.cost("sh", "-c", "agentbisect doctor; test $? -le 1")
    yield "`doctor`", objects(place.root), cost


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--bin", type=Path, default=Path("target/release"))
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print("| Case | Work | MB | Copies | Seconds | Peak MB |\n|" + " --- |" * 6)
    is_within = True
    for case in args.cases:
        megabytes, versions, count = [*case.split(":"), "1"][:3]
        with scratch(args.bin) as place:
            copy = 0
            for work, size, cost in measure(place, float(megabytes), int(versions), int(count), random.Random(args.seed)):
                copy = copy or size
                spent = f"{cost.seconds:.2f} | {cost.peak_bytes / 1e6:.0f}" if cost else "|"
                print(f"| {case} | {work} | {size / 1e6:.1f} | {size / copy:.2f} | {spent} |", flush=True)
                is_within &= size <= MAX_COPIES * copy + SLACK_BYTES and (not cost or cost.peak_bytes < MAX_PEAK_BYTES)
    return int(not is_within)


if __name__ == "__main__":
    raise SystemExit(main())
