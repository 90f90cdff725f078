"""Points this interpreter's editable installs at the sandbox that the test is running in."""

from __future__ import annotations

import os
import sys


def _moved(value: object, project: str, sandbox: str) -> object:
    if isinstance(value, list):
        return [_moved(item, project, sandbox) for item in value]
    if isinstance(value, str) and os.path.isabs(value):
        real = os.path.realpath(value)
        if (real + os.sep).startswith(project + os.sep):
            return sandbox + real[len(project) :]
    return value


def _redirect(project: str, sandbox: str) -> None:
    sys.path[:] = [str(_moved(entry, project, sandbox)) for entry in sys.path]
    # The finders of setuptools, editables and scikit-build each keep a table from names to paths.
    holders: list[object] = [module for name, module in sys.modules.items() if "editable" in name]
    holders += [finder for finder in sys.meta_path if "editable" in getattr(finder, "__module__", "")]
    for holder in holders:
        for name, table in getattr(holder, "__dict__", {}).items():
            if isinstance(table, dict) and not name.startswith("__"):
                table.update({key: _moved(value, project, sandbox) for key, value in table.items()})


def _start() -> None:
    here = os.path.dirname(__file__)
    if "AGENTCOV_EVENTS" in os.environ:
        for plugin in ("agentcov_pytest", "agentcov_unittest"):
            __import__(plugin).install()
    sys.path[:] = [entry for entry in sys.path if entry != here]
    if "AGENTCOV_SANDBOX" in os.environ:
        _redirect(os.environ["AGENTCOV_SANDBOX_OF"], os.environ["AGENTCOV_SANDBOX"])
    # This module hides the interpreter's own, if it has one.
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = this


_start()
