"""A pytest plugin that says why a test which ran a graph got None. Only loaded inside pytest."""

from collections.abc import Generator
from typing import Any

import pytest

from shardcase.engine.virtual.patches import targets

_NOTE = (
    "This test ran a graph and got None: the virtual devices compile and do not execute.\n"
    "To check the numbers, make it a case (`shardcase import`) and expect `numerics: true`."
)


class MissingResults:
    def __init__(self) -> None:
        self._got_none = False
        run = targets.RUN_CELL.get()

        def noting_run(*args: Any, **kwargs: Any) -> Any:
            result = run(*args, **kwargs)
            self._got_none |= result is None
            return result

        targets.RUN_CELL.replace(noting_run)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self._got_none and report.failed and "None" in report.longreprtext:
            getattr(report.longrepr, "addsection", lambda *_: None)("shardcase", _NOTE)
        self._got_none = False
        return report
