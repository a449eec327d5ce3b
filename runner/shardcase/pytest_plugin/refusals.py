"""A pytest plugin that starts the failure of a refused compile with the compiler's reason.

A failure that only the virtual devices have says so.
"""

from collections.abc import Generator

import pytest
from _pytest._code.code import ExceptionChainRepr, ReprEntryNative

from shardcase.engine.errors import limit_of_the_devices
from shardcase.engine.python_tests.compile_errors import refusal_behind
from shardcase.protocol.reasons import reasons


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    call: pytest.CallInfo[None],
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    error, failure = call.excinfo and call.excinfo.value, report.longrepr
    heading = _heading(error) if error else ""
    if heading and isinstance(failure, ExceptionChainRepr):
        first = failure.chain[0][0]
        first.reprentries = [ReprEntryNative([heading]), *first.reprentries]
        if failure.reprcrash:  # the short summary and JUnit's message
            failure.reprcrash.message = heading + failure.reprcrash.message
    return report


def _heading(error: BaseException) -> str:
    if limit := limit_of_the_devices(error):
        return f"shardcase: a limit of the virtual devices: the process {limit.reason}\n"
    refusal = refusal_behind(error)
    return "".join(f"MindSpore: {line}\n" for line in reasons(refusal)) if refusal else ""
