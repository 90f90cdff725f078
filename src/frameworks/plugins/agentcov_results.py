"""What the pytest and unittest plugins share: the file of events, and the selected tests."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

EVENTS = "AGENTCOV_EVENTS"


class Selection:
    """The selected tests of one framework."""

    def __init__(self, tests: list[dict[str, str]], whole_files: bool) -> None:
        self.tests = [(test["unit"].split("../")[-1], test["name"]) for test in tests]
        self.whole_files = whole_files

    @classmethod
    def of(cls, framework: str) -> Selection | None:
        """None when every test is to run."""
        if EVENTS not in os.environ or "AGENTCOV_SELECTION" not in os.environ:
            return None
        import json

        given = json.loads(os.environ["AGENTCOV_SELECTION"])
        return cls([test for test in given["tests"] if test["framework"] == framework], given["granularity"] == "files")


class Events:
    """While it is open, the processes that tests start cannot see the file, and so run as usual."""

    def __init__(self, framework: str) -> None:
        import json

        self.selection = Selection.of(framework)
        self._path = os.environ.pop(EVENTS)
        self._file = open(self._path, "ab", buffering=0)  # noqa: SIM115
        self._encode = json.JSONEncoder().encode
        self._common = {"framework": framework, "folder": os.getcwd()}
        if self.selection:
            self.write("narrowed")

    def write(self, kind: str, file: str = "", name: str = "", error: str = "") -> None:
        event = dict(self._common, kind=kind, file=file, name=name, error=error[:2000])
        self._file.write(self._encode(event).encode() + b"\n")

    def close(self) -> None:
        self._file.close()
        os.environ[EVENTS] = self._path


def after_import(name: str, action: Callable[[Any], None]) -> None:
    """Calls `action` with the module `name` once it has been imported, if it ever is."""

    class Finder:
        @staticmethod
        def find_spec(wanted: str, path: Any = None, target: Any = None) -> Any:
            if wanted != name:
                return None
            others: list[Any] = [other for other in sys.meta_path if other is not Finder and hasattr(other, "find_spec")]
            spec = next(filter(None, (other.find_spec(wanted, path, target) for other in others)), None)
            if spec is not None:
                execute = spec.loader.exec_module

                def execute_then_act(module: Any) -> None:
                    execute(module)
                    if module.__name__ == name and Finder in sys.meta_path:
                        sys.meta_path.remove(Finder)
                        action(module)

                spec.loader.exec_module = execute_then_act
            return spec

    sys.meta_path.insert(0, Finder)
