"""A pytest plugin that starts the failure of a refused compile with the compiler's reason."""

from collections.abc import Generator

import pytest
from _pytest._code.code import ExceptionChainRepr, ReprEntryNative

from shardcase.engine.python_tests.compile_errors import refusal_behind
from shardcase.protocol.reasons import reasons


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    call: pytest.CallInfo[None],
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    error, failure = call.excinfo and call.excinfo.value, report.longrepr
    refusal = refusal_behind(error)
    if refusal and isinstance(failure, ExceptionChainRepr) and (said := reasons(refusal)):
        heading = "".join(f"MindSpore: {line}\n" for line in said)
        first = failure.chain[0][0]
        first.reprentries = [ReprEntryNative([heading]), *first.reprentries]
        if failure.reprcrash:  # the short summary and JUnit's message
            failure.reprcrash.message = heading + failure.reprcrash.message
    return report
