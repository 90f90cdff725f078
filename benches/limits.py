#!/usr/bin/env python3
"""Time the hooks beside the least that any hook could cost, and capture and backfill beside other tools.

Build first with `cargo build --release --bins --examples`. The two sides of each ratio take turns,
and each figure is a median. Exits 1 if a goal is missed.
"""

from __future__ import annotations

import argparse
import random
import shutil
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from place import Place, scratch
from work import AGENTS, CALLS_IN_A_TURN, Kind, Work, hook, make_project

Timed = Callable[[], float]


@dataclass
class Row:
    work: str
    other: str
    seconds: tuple[float, float]
    # The most that our time may be, as a multiple of the other's.
    goal: float | None

    def holds(self) -> bool:
        return self.goal is None or self.seconds[0] <= self.goal * self.seconds[1]

    def __str__(self) -> str:
        ours, theirs = self.seconds
        goal = "" if self.goal is None else f"{self.goal:g}{'' if self.holds() else ' MISSED'}"
        return f"| {self.work} | {ours * 1000:.1f} | {self.other} | {theirs * 1000:.1f} | {ours / theirs:.2f} | {goal} |"


def by_turns(ours: Timed, theirs: Timed, repeats: int) -> tuple[float, float]:
    pairs = [(ours(), theirs()) for _ in range(repeats)]
    return statistics.median(pair[0] for pair in pairs), statistics.median(pair[1] for pair in pairs)


def forget(place: Place) -> None:
    place.settle()
    shutil.rmtree(place.root / ".agentcov", ignore_errors=True)


def begin(work: Work, agent: str) -> float:
    command = hook(work.place, agent)
    return work.fire(command, "SessionStart") + work.fire(command, "UserPromptSubmit", prompt="Tidy up.")


def timed_call(work: Work, agent: str, kind: Kind, commands: tuple[str, str] | None = None) -> float:
    call = work.call(kind, f"formatted = {work.calls}" if kind == "shell" else "")
    if commands:
        call.act = lambda: None
    return work.hooked(agent, call, commands)


def hooks(place: Place, names: list[str], luck: random.Random) -> Iterator[Row]:
    folders = {str(folder) for name in names for folder in Path(name).parents}
    (place.home / "paths").write_text("".join(f"{path}\n" for path in sorted({*names, *folders})))
    append = f"{place.programs}/examples/floor {place.home}/log"
    for agent in AGENTS:
        work = Work(place, names, luck)
        begin(work, agent)
        place.settle()
        floors: list[tuple[Kind, str, str]] = [
            ("read", "appending", append), ("edit", "appending", append),
            ("shell", "a parallel `stat`", f"{append} {place.home}/paths")]
        for kind, other, after in floors:
            call = partial(timed_call, work, agent, kind)
            yield Row(f"{agent}: {kind}", other, by_turns(call, partial(call, (append, after)), 101), 2)

        def end_turn(work: Work = work, agent: str = agent) -> float:
            seconds = work.fire(hook(place, agent), "Stop")
            place.settle()
            return seconds

        yield Row(f"{agent}: end of a turn", "a read", by_turns(end_turn, partial(timed_call, work, agent, "read"), 11), 1)


def start(place: Place, names: list[str], luck: random.Random) -> Iterator[Row]:
    work = Work(place, names, luck)

    def afresh(then_edit: bool) -> float:
        forget(place)
        seconds = begin(work, "claude") + (timed_call(work, "claude", "edit") if then_edit else 0)
        place.settle()
        return seconds

    status = partial(place.seconds, "git", "status", "--porcelain")
    yield Row("Start and first prompt", "`git status`", by_turns(partial(afresh, False), status, 7), 3)
    yield Row("The same and an edit, with no pause", "`git status`", by_turns(partial(afresh, True), status, 7), None)


def ageing(calls: int, place: Place, names: list[str], luck: random.Random) -> Iterator[Row]:
    """The young session is in a copy of the project, so that the two can take turns."""
    old = Work(place, names, luck)
    begin(old, "claude")
    for number in range(calls):
        old.hooked("claude", old.call())
        if number % CALLS_IN_A_TURN == 0:
            old.fire(hook(place, "claude"), "Stop")
    place.settle()
    with scratch(place.programs) as copy:
        shutil.copytree(place.root, copy.root, symlinks=True, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".agentcov"))
        young = Work(copy, names, luck)
        young.names = old.names
        begin(young, "claude")
        copy.settle()
        kinds: list[Kind] = ["read", "edit", "shell"]
        for kind in kinds:
            pair = by_turns(partial(timed_call, old, "claude", kind), partial(timed_call, young, "claude", kind), 51)
            yield Row(f"{kind} after {calls:,} calls", "the same in a new record", pair, 1.15)


def capture(jj: Path, place: Place, names: list[str], luck: random.Random) -> Iterator[Row]:
    work = Work(place, names, luck)

    def afresh() -> float:
        forget(place)
        return place.seconds("agentbisect", "snapshot")

    def jj_afresh() -> float:
        shutil.rmtree(place.root / ".jj", ignore_errors=True)
        return place.seconds(jj, "git", "init", "--git-repo", ".") + place.seconds(jj, "util", "snapshot")

    def changed(*words: object) -> float:
        work.call("edit").act()
        return place.seconds(*words)

    yield Row("First `snapshot`", "`jj git init` and its first", by_turns(afresh, jj_afresh, 7), 0.5)
    theirs = partial(changed, jj, "util", "snapshot")
    yield Row("`snapshot` of one change", "`jj util snapshot`", by_turns(partial(changed, "agentbisect", "snapshot"), theirs, 21), 0.5)
    yield Row("Both hooks of a command", "`jj util snapshot`", by_turns(partial(timed_call, work, "claude", "shell"), theirs, 21), 0.5)
    shutil.rmtree(place.root / ".jj")


def backfill(agentsview: Path, place: Place, names: list[str], luck: random.Random) -> Iterator[Row]:
    for _ in range(40):
        Work(place, names, luck).write_transcript(int(luck.lognormvariate(5, 1)) + 1, {})
    ours = partial(place.seconds, "agentbisect", "backfill")
    theirs = partial(place.seconds, "env", "AGENTSVIEW_NO_DAEMON=1", agentsview, "sync")

    def afresh() -> float:
        forget(place)
        return ours()

    def theirs_afresh() -> float:
        shutil.rmtree(place.home / ".agentsview", ignore_errors=True)
        return theirs()

    yield Row("`backfill` of 40 sessions", "`agentsview sync`", by_turns(afresh, theirs_afresh, 3), 0.5)
    yield Row("The same again", "`agentsview sync`", by_turns(ours, theirs, 7), 0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="some of: hooks start ageing capture backfill")
    parser.add_argument("--bin", type=Path, default=Path("target/release"))
    parser.add_argument("--project", default="7000", help="a number of files to generate, or a folder to copy")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--calls", type=int, default=2000, help="how long the old session of `ageing` is")
    parser.add_argument("--jj", type=Path, help="the jj program; `capture` needs it")
    parser.add_argument("--agentsview", type=Path, help="the agentsview program; `backfill` needs it")
    args = parser.parse_args()
    parts: dict[str, Callable[[Place, list[str], random.Random], Iterator[Row]]] = {
        "hooks": hooks, "start": start, "ageing": partial(ageing, args.calls)}
    if args.jj:
        parts["capture"] = partial(capture, args.jj.resolve())
    if args.agentsview:
        parts["backfill"] = partial(backfill, args.agentsview.resolve())
    if unknown := set(args.only) - set(parts):
        parser.error(f"unknown, or without its program: {', '.join(unknown)}")

    print("| Work | ms | Compared with | ms | Ours over theirs | Goal |\n|" + " --- |" * 6)
    luck, held = random.Random(args.seed), True
    with scratch(args.bin) as place:
        names = make_project(place, args.project, luck)
        for name in args.only or parts:
            for row in parts[name](place, names, luck):
                print(row, flush=True)
                held &= row.holds()
            forget(place)
            place.run("git", "reset", "-q", "--hard")
    sys.exit(0 if held else 1)


if __name__ == "__main__":
    main()
