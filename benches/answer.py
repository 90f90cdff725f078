#!/usr/bin/env python3
"""Time `find` beside one failing run and `git bisect run`, on the same 60 states of a project.

    answer.py race FOLDER 'pytest -q' --sources 'src/*.py'
    answer.py overhead --files 150000

In `race`, every step adds a comment at the top of a source file, which makes a compiler build it again.
One step also flips an operator that the tests notice. Each search starts without a sandbox. `overhead`
times a repeated search whose test costs next to nothing. Exits 1 if a goal is missed, and raises an
error if either side names the wrong step.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from place import Place, scratch
from work import Work, hook, make_project

STEPS = 60
GOAL_NOTHING_KNOWN, GOAL_AFTER_A_RED_RUN, GOAL_OWN_SECONDS = 2, 3, 3
FLIPS = {" == ": " != ", " != ": " == ", " === ": " !== ", " !== ": " === ", " + 1": " - 1", " - 1": " + 1",
         " && ": " || ", " || ": " && ", " and ": " or ", " <= ": " > ", " >= ": " < "}
COMMENTS = ("#", "//", "/*", "*")


@dataclass
class Flip:
    file: Path
    number: int
    line: str

    def applied(self, text: str, lines_added: int = 0) -> str:
        lines = text.split("\n")
        lines[self.number - 1 + lines_added] = self.line
        return "\n".join(lines)


@dataclass
class Search:
    seconds: float
    result: Any

    @property
    def own_seconds(self) -> float:
        return self.seconds - sum(float(run["seconds"]) for run in self.result["runs"])

    def __str__(self) -> str:
        runs = self.result["runs"]
        return f"{self.seconds:.1f} s, {len(runs)} runs ({sum(not run['narrowed'] for run in runs)} whole)"

    def profile(self) -> str:
        runs = (f"{run['purpose']} {run['step']} {run['verdict']}{'' if run['narrowed'] else ' whole'} {run['seconds']:.2f}"
                for run in self.result["runs"])
        return f"{'; '.join(runs)}; outside the test {self.own_seconds:.2f}"


def find(place: Place, command: str, call: str, line: str, *options: object) -> Search:
    """Checks that it names the call and only that line, and that the undo was seen to work."""
    start = time.perf_counter()
    printed = place.run("agentcov", "find", "--json", *options, command, check=False)
    search = Search(time.perf_counter() - start, json.loads(printed))
    culprit = search.result["culprit"]
    if not (culprit and culprit["step"]["tool_use_id"] == call and culprit["undo_fixes"]
            and [text.strip() for hunk in culprit["hunks"] for _, text in hunk["added"]] == [line.strip()]):
        raise RuntimeError(f"find did not name {line!r} of {call}: {printed}")
    print(search.profile(), file=sys.stderr)
    return search


def flips_in(file: Path) -> list[Flip]:
    lines = enumerate(file.read_text().split("\n"), 1)
    code = [(number, line) for number, line in lines if not line.lstrip().startswith(COMMENTS) and "assert" not in line]
    return [Flip(file, number, line.replace(old, new, 1)) for number, line in code for old, new in FLIPS.items() if old in line]


class Race:
    """A project that passes its tests, until `record` breaks them."""

    def __init__(self, place: Place, command: str, patterns: list[str], luck: random.Random) -> None:
        self.place, self.command, self.luck = place, command, luck
        place.run("git", "init", "-qb", "main")
        place.run("git", "add", "-A")
        place.run("git", "commit", "-qm", "Start")
        names = place.run("git", "ls-files", "-z", "--", *patterns).split("\0")[:-1]
        self.sources = [place.root / name for name in names]
        self.work = Work(place, [], luck)
        self.edits: list[tuple[Path, str]] = []
        self.guilty = luck.randrange(STEPS)
        start = time.perf_counter()
        if (first := self.test()).returncode:
            raise RuntimeError(f"the tests fail before any change: {first.stdout}")
        self.time_limit = 10 + 3 * (time.perf_counter() - start)

    def test(self, *prefix: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([*prefix, "sh", "-c", self.command], cwd=self.place.root, env=self.place.env, text=True, check=False,
                              errors="replace", stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def choose_flip(self, place: str | None) -> Flip:
        """The first, in a seeded order, that fails the tests without hanging them."""
        flips = [flip for file in self.sources for flip in flips_in(file)]
        for flip in self.luck.sample(flips, len(flips)):
            if place not in (None, self.place_of(flip)):
                continue
            original = flip.file.read_text()
            flip.file.write_text(flip.applied(original))
            code = self.test("timeout", str(self.time_limit)).returncode
            flip.file.write_text(original)
            if 0 < code < 124:
                return flip
        raise RuntimeError("the tests notice no flipped operator")

    def place_of(self, flip: Flip) -> str:
        return f"{flip.file.relative_to(self.place.root)}:{flip.number}"

    def fire(self, event: str, **fields: object) -> None:
        self.work.fire(hook(self.place, "claude"), event, **fields)

    def record(self, flip: Flip) -> None:
        self.fire("SessionStart")
        self.fire("UserPromptSubmit", prompt="Annotate the sources.")
        for step in range(STEPS):
            file = flip.file if step == self.guilty else self.luck.choice(self.sources)
            text = file.read_text()
            if step == self.guilty:
                text = flip.applied(text, sum(edited == file for edited, _ in self.edits))
            text = f"{'#' if file.suffix in ('.py', '.rb') else '//'} Note {step}.\n{text}"
            call = {"tool_name": "Write", "tool_use_id": f"call_{step}", "tool_input": {"file_path": str(file), "content": text}}
            self.fire("PreToolUse", **call)
            file.write_text(text)
            self.fire("PostToolUse", **call, tool_response="Done.")
            self.edits.append((file, text))
        self.end_turn()

    def end_turn(self) -> None:
        self.fire("Stop")
        self.place.settle()

    def find(self, flip: Flip, sandbox: str) -> Search:
        return find(self.place, self.command, f"call_{self.guilty}", flip.line, "--sandbox-dir", self.place.home / sandbox)

    def failing_run(self) -> float:
        """The agent makes it, so later searches know of it."""
        call = {"tool_name": "Bash", "tool_use_id": "call_test", "tool_input": {"command": self.command}}
        self.fire("PreToolUse", **call)
        start = time.perf_counter()
        ran = self.test()
        seconds = time.perf_counter() - start
        self.fire("PostToolUseFailure", **call, error=f"Exit code {ran.returncode}\n{ran.stdout}")
        self.end_turn()
        return seconds

    def git_bisect(self) -> float:
        place = self.place
        place.run("git", "checkout", "-q", ".")
        for step, (file, text) in enumerate(self.edits):
            file.write_text(text)
            place.run("git", "commit", "-qm", str(step), "--", file)
        seconds = place.seconds("git", "bisect", "start", "HEAD", f"HEAD~{STEPS}")
        seconds += place.seconds("git", "bisect", "run", "sh", "-c", self.command)
        if (named := int(place.run("git", "log", "-1", "--format=%s", "refs/bisect/bad"))) != self.guilty:
            raise RuntimeError(f"git bisect named step {named}, not {self.guilty}")
        return seconds

    def compare(self, flip: Flip) -> bool:
        nothing_known = self.find(flip, "first")
        failing = self.failing_run()
        after_red = self.find(flip, "second")
        theirs = failing + self.git_bisect()
        ratios = theirs / nothing_known.seconds, theirs / after_red.seconds
        print("| Break | Passing run | Failing run | That and `git bisect run` | `find`, nothing known | Faster | After that run | Faster |")
        print("|" + " --- |" * 8)
        times = " | ".join(f"{seconds:.1f} s" for seconds in (nothing_known.result["runs"][-1]["seconds"], failing, theirs))
        print(f"| {self.place_of(flip)} | {times} | {nothing_known} | {ratios[0]:.1f}x | {after_red} | {ratios[1]:.1f}x |")
        return ratios[0] >= GOAL_NOTHING_KNOWN and ratios[1] >= GOAL_AFTER_A_RED_RUN


def race(place: Place, args: argparse.Namespace, luck: random.Random) -> bool:
    place.variables = {name: os.environ[name] for name in args.keep}
    shutil.copytree(args.folder, place.root, symlinks=True, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git", ".agentcov"))
    place.run("sh", "-c", args.setup)
    project = Race(place, args.command, args.sources, luck)
    flip = project.choose_flip(args.flip)
    project.record(flip)
    return project.compare(flip)


def overhead(place: Place, args: argparse.Namespace, luck: random.Random) -> bool:
    work, bug = Work(place, make_project(place, str(args.files), luck, most_lines=12), luck), "PLANTED_BUG = 1"
    work.fire(hook(place, "claude"), "SessionStart")
    place.settle()
    guilty, calls = luck.randrange(STEPS), []
    for step in range(STEPS):
        calls.append(work.call("edit", bug if step == guilty else ""))
        work.hooked("claude", calls[-1])
    searches = []
    for number in range(1 + args.repeats):
        # Each has another command, since remembered runs would shorten it.
        searches.append(find(place, f"! grep -q PLANTED_BUG {calls[guilty].name} # {number}", calls[guilty].id, bug))
    own = statistics.median(search.own_seconds for search in searches[1:])
    print("| Files | First search | A later one | Outside the test, median |\n|" + " --- |" * 4)
    print(f"| {args.files:,} | {searches[0]} | {searches[-1]} | {own:.1f} s |")
    return own <= GOAL_OWN_SECONDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bin", type=Path, default=Path("target/release"))
    parser.add_argument("--seed", type=int, default=0)
    parts = parser.add_subparsers(required=True)
    part = parts.add_parser("race")
    part.set_defaults(part=race)
    part.add_argument("folder", type=Path, help="a project whose tests pass; it is copied")
    part.add_argument("command")
    part.add_argument("--sources", nargs="+", required=True, help="git pathspecs of the files that the steps edit")
    part.add_argument("--setup", default="", help="a command to run once in the copy, such as an install")
    part.add_argument("--keep", nargs="+", default=[], metavar="VARIABLE", help="variables that the commands need")
    part.add_argument("--flip", metavar="FILE:LINE", help="the break that an earlier run chose, which spares the trials")
    part = parts.add_parser("overhead")
    part.set_defaults(part=overhead)
    part.add_argument("--files", type=int, default=150_000)
    part.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    with scratch(args.bin) as place:
        held = args.part(place, args, random.Random(args.seed))
    sys.exit(0 if held else 1)


if __name__ == "__main__":
    main()
