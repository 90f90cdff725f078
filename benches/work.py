"""Projects, and an agent's work on them: as a Claude Code transcript, or through any agent's hooks."""

from __future__ import annotations

import json
import random
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from place import Place

Kind = Literal["read", "print", "search", "edit", "shell"]
MIX: dict[Kind, int] = {"read": 35, "print": 20, "search": 10, "edit": 20, "shell": 15}
AGENTS = ("codex", "claude", "pi")
CALLS_IN_A_TURN = 25
WORDS = ["order", "price", "cart", "user", "item", "stock", "fee", "tax", "total", "page", "cache", "queue", "token",
         "route", "event", "rule", "batch"]
SHAPES = ["def {0}_{1}_{3}({2}):", "    {0} = {1}.get({2!r}, {3})", "    if {0} is None:", "        return None", "",
          "    for {0} in {1}.{2}s[:{3}]:", "        yield {0}", "    # The {0} of a {1} needs its {2} ({3}).", ""]


def make_project(place: Place, source: str, luck: random.Random, most_lines: int = sys.maxsize) -> list[str]:
    """A repository of one commit: a copy of the folder `source`, or that many generated files. Gives their names."""
    if source.isdigit():
        folders = [Path("src")]
        for number in range(int(source)):
            if luck.random() < 0.1:
                folders.append(luck.choice(folders[:len(folders) // 6 + 1]) / f"{luck.choice(WORDS)}{len(folders)}")
            file = place.root / luck.choice(folders) / f"{luck.choice(WORDS)}_{number}.py"
            file.parent.mkdir(parents=True, exist_ok=True)
            length = min(most_lines, 5 + int(luck.lognormvariate(4.4, 1)))
            lines = (luck.choice(SHAPES).format(*luck.choices(WORDS, k=3), luck.randrange(9999)) for _ in range(length))
            file.write_text("\n".join(lines) + "\n")
    else:
        shutil.copytree(source, place.root, symlinks=True, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git"))
    time.sleep(1)  # Git distrusts the index for files written in the same second as it.
    place.run("git", "init", "-qb", "main")
    place.run("git", "-c", "core.bigFileThreshold=1", "-c", "core.compression=1", "add", "--force", "-A")
    place.run("git", "-c", "gc.auto=0", "commit", "-qm", "Start")
    return place.run("git", "ls-files", "-z").split("\0")[:-1]


@dataclass
class Call:
    """`lines` begin at line `first` of the file. An edit adds the line `added` after them."""

    kind: Kind
    id: str
    name: str
    file: Path
    first: int
    lines: list[str]
    added: str
    act: Callable[[], object]

    def spoken(self, agent: str) -> tuple[str, dict[str, Any], str]:
        """The tool, its input, and the text that the model is sent."""
        text, last = "\n".join(self.lines), self.first + len(self.lines) - 1
        shell = "bash" if agent == "pi" else "Bash"
        match self.kind, agent:
            case "read", "claude":
                numbered = "\n".join(f"{number}\t{line}" for number, line in enumerate(self.lines, self.first))
                return "Read", {"file_path": str(self.file), "offset": self.first, "limit": len(self.lines)}, numbered
            case "read", "pi":
                return "read", {"path": self.name, "offset": self.first, "limit": len(self.lines)}, text
            case "read" | "print", _:
                return shell, {"command": f"sed -n '{self.first},{last}p' {self.name}"}, text
            case "search", _:
                hits = [f"{self.name}:{n}:{line}" for n, line in enumerate(self.lines, self.first) if "e" in line]
                return shell, {"command": f"grep -rn e {Path(self.name).parent} | head"}, "\n".join(hits[:10])
            case "edit", "claude":
                return "Edit", {"file_path": str(self.file), "old_string": text, "new_string": f"{text}\n{self.added}"}, "Done."
            case "edit", "pi":
                return "edit", {"path": self.name, "edits": [{"oldText": text, "newText": f"{text}\n{self.added}"}]}, "Done."
            case "edit", _:
                hunk = "".join(f" {line}\n" for line in self.lines) + f"+{self.added}\n"
                return "apply_patch", {"command": f"*** Begin Patch\n*** Update File: {self.name}\n@@\n{hunk}*** End Patch"}, "Success."
        return shell, {"command": "./check.sh" if self.added else "pytest -q"}, "12 passed in 0.31s"


class Work:
    """One session. Like a real one, it keeps coming back to a few of the files."""

    def __init__(self, place: Place, names: list[str], luck: random.Random) -> None:
        self.place, self.luck = place, luck
        self.id = str(uuid.UUID(int=luck.getrandbits(128)))
        self.names = [name for name in luck.sample(names, min(len(names), 4000)) if is_source(place.root / name)]
        self.calls = 0

    def call(self, kind: Kind | None = None, added: str = "") -> Call:
        """A shell call changes a file only if it is given a line to add."""
        kind = kind or self.luck.choices(list(MIX), list(MIX.values()))[0]
        self.calls += 1
        name = self.names[int(len(self.names) * self.luck.random() ** 4)]
        file = self.place.root / name
        text = file.read_text()
        lines = text.split("\n")[:-1]
        start = self.luck.randrange(len(lines))
        end = min(len(lines), start + (self.luck.randint(3, 6) if kind == "edit" else self.luck.randint(20, 150)))
        if kind == "edit":
            added = added or f"{self.luck.choice(WORDS)}_{self.calls} = {self.luck.randrange(9999)}"
            # An edit tool needs text that stands only once in the file.
            while text.find(old := "\n".join(lines[start:end])) != text.rfind(old):
                start, end = max(0, start - 1), min(len(lines), end + 1)
        after = "\n".join([*lines[:end], added, *lines[end:], ""])
        return Call(kind, f"call_{self.id[:8]}_{self.calls}", name, file, start + 1, lines[start:end], added,
                    lambda: added and file.write_text(after))

    def write_transcript(self, steps: int, special: dict[int, str]) -> Path:
        """Does `steps` calls, of which those in `special` are edits that add the given line."""
        slug = "".join(letter if letter.isalnum() else "-" for letter in str(self.place.root))
        path = self.place.home / ".claude/projects" / slug / f"{self.id}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as out:
            for kind, message in self.messages(steps, special):
                now = time.time()
                stamp = time.strftime("%FT%T", time.gmtime(now)) + f".{int(now % 1 * 1000):03}Z"
                row = {"type": kind, "uuid": str(uuid.UUID(int=self.luck.getrandbits(128))), "sessionId": self.id,
                       "cwd": str(self.place.root), "timestamp": stamp, "message": {"role": kind} | message}
                print(json.dumps(row), file=out)
        return path

    def messages(self, steps: int, special: dict[int, str]) -> Iterator[tuple[str, dict[str, Any]]]:
        for step in range(steps):
            if step % CALLS_IN_A_TURN == 0:
                yield "user", {"content": f"Now mend the {self.luck.choice(WORDS)} handling, part {self.calls}."}
            call = self.call("edit", special[step]) if step in special else self.call()
            tool, given, sent = call.spoken("claude")
            usage = {"input_tokens": 40, "output_tokens": self.luck.randrange(900), "cache_read_input_tokens": 60000}
            use = {"type": "tool_use", "id": call.id, "name": tool, "input": given}
            yield "assistant", {"id": f"reply_{call.id}", "model": "scripted", "content": [use], "usage": usage}
            call.act()
            yield "user", {"content": [{"type": "tool_result", "tool_use_id": call.id, "content": sent}]}

    def fire(self, command: str, event: str, **fields: object) -> float:
        """Runs a hook as an agent does, through the shell. Gives its seconds."""
        payload = {"session_id": self.id, "cwd": str(self.place.root), "hook_event_name": event} | fields
        return self.place.seconds("sh", "-c", command, stdin=json.dumps(payload))

    def hooked(self, agent: str, call: Call, commands: tuple[str, str] | None = None) -> float:
        """Does the call between its two hooks. Gives their seconds."""
        before, after = commands or (hook(self.place, agent),) * 2
        tool, given, sent = call.spoken(agent)
        response: object = sent
        if tool == "Read":
            response = {"type": "text", "file": {"content": "\n".join(call.lines), "startLine": call.first}}
        fields = {"tool_name": tool, "tool_use_id": call.id, "tool_input": given}
        seconds = self.fire(before, "PreToolUse", **fields)
        call.act()
        return seconds + self.fire(after, "PostToolUse", **fields, tool_response=response)


def hook(place: Place, agent: str) -> str:
    return str(place.programs / f"agentcov-{agent}-hook")


def is_source(file: Path) -> bool:
    content = b"" if file.is_symlink() or not file.is_file() else file.read_bytes()
    return 100 < len(content) < 200_000 and content.isascii() and content.endswith(b"\n") and not set(content) & {0, 13}
