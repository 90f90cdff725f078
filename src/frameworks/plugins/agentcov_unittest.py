"""Reports unittest's results, and runs only the selected tests."""

from __future__ import annotations

import os

from agentcov_results import EVENTS, Events, Selection, after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _is_load_error(test: Any) -> bool:
    return type(test).__name__ in ("_FailedTest", "_ErrorHolder")


def _keep_selected(suite: Any, selection: Selection) -> bool:
    """Drops the other tests from `suite`, and says whether any is left."""
    if hasattr(suite, "subsuites"):  # Django's parallel suite.
        suite.subsuites = [inner for inner in suite.subsuites if _keep_selected(inner, selection)]
        return True
    if hasattr(suite, "_tests"):
        suite._tests = [test for test in suite._tests if _keep_selected(test, selection)]
        return bool(suite._tests)
    if _is_load_error(suite) or not hasattr(suite, "id"):
        return True
    if selection.whole_files:
        return any(suite.id().startswith(module + ".") for module, _ in selection.tests)
    return any(suite.id() == f"{module}.{name}".lstrip(".") for module, name in selection.tests)


def _listen(result: Any, events: Events) -> Any:
    def failed(test: Any, raised: Any = None) -> None:
        error = ""
        if raised:
            try:
                error = f"{raised[0].__name__}: {raised[1]}"
            except Exception:  # noqa: BLE001
                error = raised[0].__name__
        if _is_load_error(test):
            # The loader wraps the real error, with its trace, in an ImportError.
            events.write("unloadable", test.id(), error="\n".join(reversed(error.splitlines())))
        else:
            events.write("failed", name=test.id(), error=error)

    def before(method: str, action: Any) -> None:
        original = getattr(result, method)

        def both(*arguments: Any) -> Any:
            action(*arguments)
            return original(*arguments)

        setattr(result, method, both)

    before("addSuccess", lambda test: events.write("passed", name=test.id()))
    before("addSubTest", lambda test, _, raised: failed(test, raised) if raised else None)
    for method in ("addFailure", "addError", "addUnexpectedSuccess"):
        before(method, failed)
    return result


def _patch(unittest: Any) -> None:
    run, match_path = unittest.TextTestRunner.run, unittest.TestLoader._match_path

    def run_and_report(runner: Any, suite: Any) -> Any:
        if EVENTS not in os.environ:
            return run(runner, suite)
        events, make_result = Events("unittest"), runner._makeResult
        runner._makeResult = lambda: _listen(make_result(), events)
        try:
            if events.selection and not _keep_selected(suite, events.selection):
                suite = unittest.TestSuite()
            result = run(runner, suite)
            events.write("stopped" if result.shouldStop else "completed")
            if events.selection:
                # From Python 3.12, running no test is an error.
                result.testsRun = max(result.testsRun, 1)
            return result
        finally:
            runner._makeResult = make_result
            events.close()

    def match_selected(loader: Any, name: str, *rest: Any) -> Any:
        selection = Selection.of("unittest")
        if selection and not any(name[: -len(".py")] in module.split(".") for module, _ in selection.tests):
            return False
        return match_path(loader, name, *rest)

    unittest.TextTestRunner.run, unittest.TestLoader._match_path = run_and_report, match_selected


def install() -> None:
    after_import("unittest", _patch)
