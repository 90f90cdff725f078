#!/usr/bin/env python3
"""Time every command through each interface, on projects and sessions of several sizes.

A case is PROJECT:STEPS, where PROJECT is a number of files to generate or a folder to copy. It gives
a column of milliseconds and, for the command line, peak megabytes. Needs GNU time.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from place import Cost, Place, scratch
from servers import Dashboard, Mcp, served
from work import AGENTS, Work, hook, make_project

Rows = Iterator[tuple[str, Cost]]
CASES = ["200:100", "7000:100", "70000:100", "7000:5000", "7000:50000"]
BUG = "PLANTED_BUG = 1"


def typical(measure: Callable[[], Cost]) -> Cost:
    """The median of up to five, or of as many as begin within two seconds."""
    costs = [measure()]
    while len(costs) < 5 and sum(cost.seconds for cost in costs) < 2:
        costs.append(measure())
    return Cost(statistics.median(cost.seconds for cost in costs), max(cost.peak_bytes for cost in costs))


class Case:
    """A session with a bug planted two fifths of the way in, and a test that costs next to nothing."""

    def __init__(self, place: Place, project: str, steps: int, luck: random.Random) -> None:
        self.place, self.names = place, make_project(place, project, luck)
        self.work = Work(place, self.names, luck)
        self.transcript = self.work.write_transcript(steps, {steps * 2 // 5: BUG})
        self.file = place.run("git", "diff", "--name-only", "-S", BUG).strip()
        self.test = f"! grep -q PLANTED_BUG {self.file}"
        self.step = steps * 2 // 5 + 1

    def once(self, label: str, *words: object) -> Rows:
        yield label, self.place.cost(*words)

    def often(self, *words: object, label: str = "") -> Rows:
        yield label or f"`{' '.join(map(str, words[1:]))}`", typical(partial(self.place.cost, *words))


def recording(case: Case) -> Rows:
    yield from case.once("`backfill`", "agentbisect", "backfill")
    yield from case.often("agentbisect", "backfill", label="`backfill` again")
    for command in ("sessions", "steps", "status"):
        yield from case.often("agentbisect", command)
    yield from case.often("agentbisect", "sessions", "--grep", "handling")
    yield from case.often("agentbisect", "diff", 0, case.step, label="`diff`")
    yield from case.often("agentbisect", "show", case.step, label="`show`")
    yield from case.often("agentcov", "analyze", case.transcript, "--out", case.place.home / "tables", label="`analyze`")


def coverage(case: Case) -> Rows:
    for words in (["summary"], ["unread"], ["blind-edits"], ["html"], *(["report", "--format", f] for f in ("lcov", "json", "gcov"))):
        yield from case.often("agentcov", *words)
    yield from case.once("`unread --by function`", "agentcov", "unread", "--by", "function")
    yield from case.often("agentcov", "unread", "--by", "function", label="`unread --by function` again")
    yield from case.often("agentcov", "review", "HEAD")
    yield from case.often("agentcov", "why", case.file, label="`why`")
    yield from case.often("agentcov", "blame", case.file, label="`blame`")
    ranges = case.place.home / "ranges.json"
    ranges.write_text(json.dumps([{"cmd": "view", "ranges": [f"{name}:1" for name in case.work.names[:100]]}]))
    yield from case.once("`import` of 100 ranges", "agentcov", "import", ranges)


def searching(case: Case) -> Rows:
    yield from case.once("`find`, making its sandbox", "agentbisect", "find", case.test)
    yield from case.often("agentbisect", "find", case.test, label="`find` again")
    found = json.loads(case.place.run("agentbisect", "find", "--json", case.test))
    if f"+{BUG}" not in found["culprit"]["patch"]:
        raise RuntimeError("find missed the planted bug")
    yield from case.once("`revert`", "agentbisect", "revert")
    yield from case.once("`revert --undo`", "agentbisect", "revert", "--undo")
    yield from case.once("`fork`", "agentbisect", "fork", case.step)
    yield from case.once("`fork --undo`", "agentbisect", "fork", "--undo")
    yield from case.once("`commit-delta`", "commit-delta", "--", "sh", "-c", case.test)


def mcp(case: Case) -> Rows:
    step = case.step
    quick: dict[str, object] = {"status": {}, "steps": {}, "get_diff": {"step_number": step}, "coverage": {}, "unread": {},
                                "blame": {"path": case.file}, "blind_edits": {},
                                "snapshot": {"summary": "More"}, "bisect": {"test_command": case.test}}
    changing: dict[str, object] = {"revert": {}, "rewind": {"target_step": step}}
    with served(case.place, "mcp") as pipes:
        client = Mcp(pipes)
        yield "MCP: start", client.greeting
        for tool, arguments in quick.items():
            yield f"MCP: `{tool}`", typical(partial(client.call, tool, arguments))
        for tool, arguments in changing.items():
            yield f"MCP: `{tool}`", client.call(tool, arguments)
            client.call(tool, {"undo": True})


def dashboard(case: Case) -> Rows:
    session: dict[str, object] = {"session": case.work.id}
    step = session | {"step": case.step}
    views: dict[str, dict[str, object]]
    views = {"pulse": {}, "overview": {}, "outline": session, "steps": session | {"from": case.step, "count": 100},
             "step-texts": session | {"from": 0}, "prompts": session, "step": step, "coverage": step,
             "source": step | {"path": case.file}, "origins": step | {"path": case.file}, "review": {"base": "HEAD"}}
    with served(case.place, "ui", "--port", "0") as pipes:
        page = Dashboard(pipes)
        for endpoint, fields in views.items():
            # The first answer, since later ones may come from memory.
            yield f"Dashboard: `{endpoint}`", page.ask("GET", endpoint, fields)
        start = time.perf_counter()
        page.ask("POST", "search", session | {"command": case.test})
        while page.ask("GET", "pulse", {}) and page.answer["running"]:
            time.sleep(0.05)
        yield "Dashboard: a search", Cost(time.perf_counter() - start)
        page.ask("GET", "overview", {})
        latest = {"id": max(search["id"] for search in page.answer["searches"])}
        for endpoint in ("search", "culprit"):
            yield f"Dashboard: `{endpoint}`", page.ask("GET", endpoint, latest)
        yield "Dashboard: `backfill`", page.ask("POST", "backfill", {})
        revert = session | {"action": "revert"}
        yield "Dashboard: a revert's preview", page.ask("POST", "rewind", revert)
        yield "Dashboard: the revert", page.ask("POST", "rewind", revert | {"plan": page.answer["plan"]})


def sharing(case: Case) -> Rows:
    bundle = case.place.home / "session.bisect.zip"
    yield from case.once("`bundle export`", "agentbisect", "bundle", "export", "--output", bundle)
    yield from case.once("`bundle import`", "agentbisect", "bundle", "import", bundle, case.place.home / "theirs")
    exported, clone = case.place.home / "sessions.agentcov", case.place.home / "clone"
    yield from case.once("`export`", "agentcov", "export", "--output", exported)
    yield from case.once("`export --format agent-trace`", "agentcov", "export", "--format", "agent-trace",
                         "--output", case.place.home / "trace.json")
    shutil.copytree(case.place.root, clone, symlinks=True, ignore=shutil.ignore_patterns(".agentcov"))
    yield from case.once("`import` of that export, in a new clone", "agentcov", "--root", clone, "import", exported)


def hooks(case: Case) -> Rows:
    place, work = case.place, case.work
    for agent in AGENTS:
        times = [work.fire(hook(place, agent), "UserPromptSubmit", prompt="Go on.") for _ in range(11)]
        yield f"{agent} hooks: prompt", Cost(statistics.median(times))
        for kind in ("read", "edit", "shell"):
            times = [work.hooked(agent, work.call(kind)) for _ in range(11)]
            yield f"{agent} hooks: {kind}", Cost(statistics.median(times))

    def after_a_turn(*words: object) -> Cost:
        for _ in range(10):
            work.hooked("claude", work.call())
        return place.cost(*words)

    yield "Refresh after a turn, in the background", typical(partial(after_a_turn, "agentcov", "refresh"))
    yield "`snapshot` after a turn", typical(partial(after_a_turn, "agentbisect", "snapshot"))
    yield from case.often("agentbisect", "wrap", "true")


def upkeep(case: Case) -> Rows:
    yield from case.once("`setup --write`", "agentbisect", "setup", "--agent", "codex", "--agent", "claude-code", "--write")
    yield from case.often("sh", "-c", "agentbisect doctor; test $? -le 1", label="`doctor`")
    # Files that have reached the disk take longer to remove, and in a small case they would not have yet.
    os.sync()
    yield from case.once("`gc`, removing a sandbox", "agentbisect", "gc")
    yield from case.often("agentbisect", "gc", label="`gc` again")


def commits(case: Case) -> Rows:
    """The bug lies in one of 100 commits."""
    place = case.place
    shutil.rmtree(place.root / ".agentcov")
    place.run("git", "reset", "-q", "--hard")
    for number in range(100):
        with (place.root / (case.file if number == 40 else case.work.luck.choice(case.work.names))).open("a") as file:
            print(BUG if number == 40 else f"commit = {number}", file=file)
        place.run("git", "-c", "gc.auto=0", "commit", "-qm", "More", "--", file.name)
    place.run("git", "bayesect", "start", "--old", "HEAD~100")
    yield from case.once("`git bayesect run`", "git", "bayesect", "run", "sh", "-c", case.test)


PARTS: list[Callable[[Case], Rows]] = [recording, coverage, searching, sharing, mcp, dashboard, hooks, upkeep, commits]


def cell(cost: Cost) -> str:
    return f"{cost.seconds * 1000:,.0f}" + (f" ({cost.peak_bytes / 1e6:,.0f})" if cost.peak_bytes else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--bin", type=Path, default=Path("target/release"))
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    table: dict[str, list[str]] = {}
    for name in args.cases:
        project, steps = name.rsplit(":", 1)
        with scratch(args.bin) as place:
            case = Case(place, project, int(steps), random.Random(args.seed))
            table.setdefault("Files, steps", []).append(f"{len(case.names):,}, {int(steps):,}")
            for label, cost in (row for part in PARTS for row in part(case)):
                print(name, label, cell(cost), file=sys.stderr)
                table.setdefault(label, []).append(cell(cost))
    rows = [[label, *cells] for label, cells in table.items()]
    for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
