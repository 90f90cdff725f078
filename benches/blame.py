#!/usr/bin/env python3
"""Time `blame`, `review` and `unread --by function` in a large record.

The project has a file that many commits change before the record begins. Then each session works and
commits. The goal for `blame` is twice the time of `git blame -w -M` for that file, or 100 ms if that is
more. The other two are compared with `summary`.
"""

from __future__ import annotations

import argparse
import json
import random
import statistics
import time
from collections import Counter
from pathlib import Path

from place import Place, scratch
from work import Work, make_project

OLD_FILE = "src/old.py"
GOAL_RATIO, GOAL_SECONDS = 2, 0.1
REVIEWED_FILES = 50


def add_long_history(place: Place, commits: int, luck: random.Random) -> None:
    """Each commit changes one line of a file of 1,000."""
    lines = [f"setting_{number} = {number}\n" for number in range(1000)]
    stream = []
    for number in range(commits):
        lines[luck.randrange(len(lines))] = f"changed_{number} = {luck.randrange(9999)}\n"
        text = "".join(lines)
        parent = "from refs/heads/main^0\n" if number == 0 else ""
        stream.append(f"commit refs/heads/main\ncommitter dev <dev> {int(time.time()) - commits + number} +0000\n"
                      f"data 4\nMore\n{parent}M 644 inline {OLD_FILE}\ndata {len(text)}\n{text}\n")
    place.run("git", "fast-import", "--quiet", stdin="".join(stream))
    place.run("git", "reset", "-q", "--hard")


def median_seconds(place: Place, *words: object) -> float:
    return statistics.median(place.seconds(*words) for _ in range(7))


def beside_summary(place: Place) -> None:
    commits = 1
    while len(place.run("git", "diff", "--name-only", f"HEAD~{commits}").split()) < REVIEWED_FILES:
        commits += 1
    files = len(place.run("git", "diff", "--name-only", f"HEAD~{commits}").split())
    rows = [(f"`review` of {files} files", ["review", f"HEAD~{commits}..."], 3),
            ("`unread --by function` again", ["unread", "--by", "function"], 2)]
    print("\n| Work | ms | `summary`, ms | Ours over `summary` | Goal |\n| --- | --- | --- | --- | --- |")
    for label, words, goal in rows:
        ours, summary = median_seconds(place, "agentcov", *words), median_seconds(place, "agentcov", "summary")
        print(f"| {label} | {ours * 1000:,.0f} | {summary * 1000:,.0f} | {ours / summary:.1f} | {goal} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=Path("target/release"))
    parser.add_argument("--files", type=int, default=7000)
    parser.add_argument("--sessions", type=int, default=200)
    parser.add_argument("--steps", type=int, default=50_000)
    parser.add_argument("--commits", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=7)
    args = parser.parse_args()
    luck = random.Random(args.seed)
    with scratch(args.bin) as place:
        names = make_project(place, str(args.files), luck)
        add_long_history(place, args.commits, luck)
        favourites = Work(place, names, luck).names
        for _ in range(args.sessions):
            work = Work(place, [], luck)
            work.names = favourites
            work.write_transcript(args.steps // args.sessions, {})
            place.run("git", "-c", "gc.auto=0", "commit", "-qam", "Work", "--allow-empty")
        place.run("git", "gc", "-q")
        place.run("agentcov", "backfill")
        place.run("agentcov", "gc")

        changed = Counter(place.run("git", "log", "--format=", "--name-only", f"-{args.sessions}").split())
        by_edits = [name for name, _ in changed.most_common()]
        files = {"The most edited file": by_edits[0], "A typical edited file": by_edits[len(by_edits) // 10],
                 f"A file of {args.commits:,} commits": OLD_FILE}
        goal = max(GOAL_SECONDS, GOAL_RATIO * median_seconds(place, "git", "blame", "-w", "-M", OLD_FILE))
        print("| File | Steps that are origins | `blame`, ms | `git blame -w -M`, ms | Goal, ms |\n| --- | --- | --- | --- | --- |")
        for label, name in files.items():
            ranges = json.loads(place.run("agentcov", "blame", name, "--json"))["ranges"]
            steps = {part["origin"]["step"]["id"] for part in ranges if part["origin"]["kind"] == "step"}
            times = [median_seconds(place, "agentcov", "blame", name), median_seconds(place, "git", "blame", "-w", "-M", name), goal]
            print(f"| {label} | {len(steps):,} | {' | '.join(f'{seconds * 1000:,.0f}' for seconds in times)} |")
        beside_summary(place)


if __name__ == "__main__":
    main()
