"""Reports pytest's results, and runs only the selected tests."""

from __future__ import annotations

import os

from agentcov_results import EVENTS, Events, Selection, after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Reporter:
    def __init__(self, events: Events) -> None:
        self.events = events
        self.root = ""

    def pytest_configure(self, config: Any) -> None:
        self.root = str(getattr(config, "rootpath", None) or config.rootdir)

    def place(self, node_id: str) -> tuple[str, str]:
        file, _, name = node_id.partition("::")
        return os.path.normpath(os.path.join(self.root, file)), name

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            raised = [line[1:].strip() for line in str(report.longrepr).splitlines() if line.startswith("E ")]
            self.events.write("unloadable", self.place(report.nodeid)[0], error="\n".join(reversed(raised)))

    def pytest_runtest_logreport(self, report: Any) -> None:
        file, name = self.place(report.nodeid)
        if report.failed:
            self.events.write("failed", file, name, getattr(getattr(report.longrepr, "reprcrash", None), "message", ""))
        elif report.passed and report.when == "call":
            self.events.write("passed", file, name)

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        no_tests = 5
        gave_up = session.shouldfail or session.shouldstop or exitstatus not in (0, 1, no_tests)
        self.events.write("stopped" if gave_up else "completed")
        if self.events.selection and exitstatus == no_tests:
            session.exitstatus = 0

    def pytest_unconfigure(self) -> None:
        self.events.close()


class Selector:
    def __init__(self, selection: Selection, reporter: Reporter) -> None:
        self.selection = selection
        self.reporter = reporter

    def names_in(self, file: str) -> list[str]:
        return [name for unit, name in self.selection.tests if not unit or ("/" + file).endswith("/" + unit)]

    def pytest_cmdline_main(self, config: Any) -> None:
        """Starting xdist's workers takes longer than a few tests do, and no few tests meet a coverage gate."""
        if hasattr(config.option, "numprocesses"):
            config.option.numprocesses, config.option.dist, config.option.tx = 0, "no", []
        coverage = config.pluginmanager.getplugin("_cov")
        if coverage:
            coverage.options.cov_fail_under = 0

    def ignores(self, path: str) -> bool | None:
        return True if os.path.isfile(path) and not path.endswith("__init__.py") and not self.names_in(path) else None

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        def is_selected(file: str, name: str) -> bool:
            names = self.names_in(file)
            return name in names or (self.selection.whole_files and bool(names))

        items[:] = [item for item in items if is_selected(*self.reporter.place(item.nodeid))]


class SelectorFromPytest7(Selector):
    def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
        return self.ignores(str(collection_path))


def _patch(config: Any) -> None:
    consider_env = config.PytestPluginManager.consider_env

    def consider_env_and_ours(manager: Any) -> None:
        consider_env(manager)
        if EVENTS in os.environ:
            reporter = Reporter(Events("pytest"))
            manager.register(reporter, "agentcov-reporter")
            if reporter.events.selection:
                config.hookimpl(tryfirst=True)(Selector.pytest_cmdline_main)
                selector = SelectorFromPytest7 if hasattr(config, "Stash") else Selector
                manager.register(selector(reporter.events.selection, reporter), "agentcov-selector")

    config.PytestPluginManager.consider_env = consider_env_and_ours


def install() -> None:
    """`PYTEST_PLUGINS` would stop pytest wherever a script resets the search path, so it is not used."""
    after_import("_pytest.config", _patch)
