"""A throw-away home with one project in it, and the timing of programs there."""

from __future__ import annotations

import contextlib
import fcntl
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Cost:
    seconds: float
    peak_bytes: int = 0


@dataclass
class Place:
    """Its programs see only this home, with the folder `programs` first on their path."""

    home: Path
    programs: Path
    # What a toolchain needs to work outside its own home, such as RUSTUP_HOME.
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def root(self) -> Path:
        return self.home / "repo"

    @property
    def env(self) -> dict[str, str]:
        who = {f"GIT_{role}_{key}": "dev" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
        return who | {"HOME": str(self.home), "TMPDIR": str(self.home), "LANG": "C.UTF-8", "GIT_CONFIG_NOSYSTEM": "1",
                      "PATH": f"{self.programs}{os.pathsep}{os.environ['PATH']}", "OPENBLAS_NUM_THREADS": "1"} | self.variables

    def run(self, *words: object, stdin: str = "", check: bool = True) -> str:
        done = subprocess.run([str(word) for word in words], cwd=self.root, env=self.env, input=stdin,
                              text=True, errors="replace", capture_output=True, check=False)
        if check and done.returncode:
            raise RuntimeError(f"{words} exited {done.returncode}: {done.stderr}")
        return done.stdout

    def seconds(self, *words: object, stdin: str = "") -> float:
        start = time.perf_counter()
        self.run(*words, stdin=stdin)
        return time.perf_counter() - start

    def cost(self, *words: object) -> Cost:
        """Through GNU time, since a child of this process would count this process's memory."""
        peak = self.home / "peak"
        seconds = self.seconds("sh", "-c", 'exec /usr/bin/time -f %M -o "$0" "$@" >/dev/null', peak, *words)
        return Cost(seconds, int(peak.read_text()) * 1024)

    def settle(self) -> None:
        """Waits for any refresh that a hook has started."""
        time.sleep(0.05)
        for name in ("worktrees/main/refresh-next.lock", "refresh.lock"):
            with contextlib.suppress(FileNotFoundError), (self.root / ".agentcov/store" / name).open() as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)


@contextlib.contextmanager
def scratch(programs: Path) -> Iterator[Place]:
    with tempfile.TemporaryDirectory() as home:
        place = Place(Path(home).resolve(), programs.resolve())
        place.root.mkdir()
        yield place
        place.settle()
