"""Runs pytest's tests inside one eager rank, and sends their reports to the coordinator."""

import os
import sys
from collections.abc import Callable, Generator, Sequence
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import pytest
from _pytest.capture import CaptureManager
from _pytest.runner import runtestprotocol

from shardcase.engine.eager import kernels, uncompiled
from shardcase.engine.eager.eager_rank import become_rank
from shardcase.engine.eager.messages import Failed, Finished
from shardcase.engine.eager.rank_failures import obstacle
from shardcase.engine.python_tests import device_count
from shardcase.engine.virtual.devices import cluster
from shardcase.protocol.eager_answers import NotRunnable


def serve_tests(
    session: pytest.Session,
    collect: Callable[[], Sequence[pytest.Item]],
    count: int,
    soc: str,
    rank: int,
    pipe: Connection,
) -> None:
    """Each task is the id of a test. The last one is None, and tears down the file."""
    _stop_capturing(session.config)
    device_count.launch.rank = rank
    runner = _RankRunner(session.config, pipe, rank, count, soc)
    items = {item.nodeid: item for item in collect()}
    session.config.pluginmanager.register(runner)
    while test := pipe.recv():
        runner.run(items.get(test))
    runner.tear_down(session)


def _stop_capturing(config: pytest.Config) -> None:
    """The ranks would all write to pytest's one file. Their pipes keep them apart."""
    if capture := config.pluginmanager.unregister(name="capturemanager"):
        pipe = os.dup(1)
        capture.stop_global_capturing()
        os.dup2(pipe, 1)
        os.dup2(pipe, 2)
        os.close(pipe)
        config.pluginmanager.register(passing := CaptureManager("no"), "capturemanager")
        passing.start_global_capturing()


class _RankRunner:
    """A plugin for each rank. A failure as text completes a sentence that starts "the test"."""

    def __init__(
        self, config: pytest.Config, pipe: Connection, rank: int, count: int, soc: str
    ) -> None:
        self._config, self._pipe, self._rank, self._count = config, pipe, rank, count
        self._link = become_rank(rank, count, soc, pipe)
        self._reports: dict[str, pytest.TestReport] = {}
        """By phase. The report of a subtest stays only until the next one comes."""

    def run(self, item: pytest.Item | None) -> None:
        if item is None:
            self._give_up(f"was not found when rank {self._rank} imported its file")
        for of_last_test in (self._reports, self._link.calls, kernels.replaced, uncompiled.sites):
            of_last_test.clear()
        earlier_groups = dict(cluster.groups)
        # The file stays set up, since the next test may need the ranks too.
        self._config.hook.pytest_runtest_protocol(item=item, nextitem=item.getparent(pytest.Module))
        self._drain()
        sys.stdout.flush()
        self._pipe.send(Finished((self._serialized(), cluster.groups != earlier_groups)))

    def tear_down(self, session: pytest.Session) -> None:
        call = pytest.CallInfo.from_call(
            lambda: session._setupstate.teardown_exact(None), "teardown"
        )
        self._stop_at_obstacle(call.excinfo.value if call.excinfo else None)
        if call.excinfo:
            trace = call.excinfo.getrepr(style="short")
            self._give_up(f"failed on rank {self._rank}: {call.excinfo.exconly()}\n{trace}")
        self._drain()
        self._pipe.send(Finished(None))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        runtestprotocol(item, log=False, nextitem=nextitem)
        return True

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        if not (yield).excinfo:
            self._drain()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = self._reports[call.when] = (yield).get_result()
        self._stop_at_obstacle(call.excinfo.value if call.excinfo else None)
        self._say_what_differs_from_devices(report)
        # Only an exception ends the ranks: a strict `xfail` may pass here and fail elsewhere.
        if not (call.excinfo and (report.failed or hasattr(report, "wasxfail"))):
            return
        if report.failed:
            _name_the_rank(report, self._rank)
        if call.when != "teardown":  # which may wait for ranks that never come
            where, properties = (report.nodeid, report.location), report.user_properties
            self._reports["teardown"] = pytest.TestReport(
                *where, {}, "passed", None, "teardown", user_properties=properties
            )
        self._give_up(self._serialized(), expected=not report.failed)

    def _say_what_differs_from_devices(self, report: pytest.TestReport) -> None:
        replaced = ", ".join(sorted(kernels.replaced))
        lines = sorted(os.path.relpath(str(site)) for site in uncompiled.sites)
        report.user_properties += [("ranks", self._count), ("replaced", replaced)]
        if replaced and report.when == "call":
            report.sections.append(("Operators that shardcase replaced", replaced))
        if lines:
            report.user_properties.append(("uncompiled", ", ".join(lines)))
            report.sections.append(("Not compiled by shardcase", uncompiled.notice(lines)))

    def _drain(self) -> None:
        try:
            self._link.drain()
        except Exception as error:
            self._stop_at_obstacle(error)
            self._give_up(f"failed in a kernel on rank {self._rank}: {error}")

    def _stop_at_obstacle(self, error: BaseException | None) -> None:
        if found := obstacle(error):
            self._give_up(not_checked(found))

    def _serialized(self) -> list[dict[str, Any]]:
        serialize = self._config.hook.pytest_report_to_serializable
        return [serialize(config=self._config, report=report) for report in self._reports.values()]

    def _give_up(self, cause: Any, expected: bool = False) -> NoReturn:
        sys.stdout.flush()
        self._pipe.send(Failed(cause, expected))
        os._exit(0)


def _name_the_rank(report: pytest.TestReport, rank: int) -> None:
    failure: Any = report.longrepr
    if crash := getattr(failure, "reprcrash", None):
        crash.message = f"rank {rank}: {crash.message}"
        failure.addsection("shardcase", f"This failure is that of rank {rank}.")
    else:
        report.longrepr = f"rank {rank}: {failure}"


def not_checked(obstacle: NotRunnable) -> str:
    where = os.path.relpath(obstacle.line) if obstacle.line else ""
    return "\n  ".join(filter(None, (f"was not checked: {obstacle.reason}", where, obstacle.fix)))
