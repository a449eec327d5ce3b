"""Runs a test that communicates in PyNative mode on eager ranks, and reports it as one test.

Nothing in a test says that it is eager. So each test first runs alone, as a graph-mode test does,
and what happens there decides whether it runs again on the ranks. Only loaded inside pytest.
"""

import os
import sys
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import mindspore as ms
import pytest
from _pytest.capture import CaptureManager
from _pytest.runner import runtestprotocol

from shardcase.engine.eager import detection
from shardcase.engine.eager.messages import Failed, Finished
from shardcase.engine.eager.rank_processes import (
    MOST_RANKS,
    Died,
    OverLimit,
    RankFault,
    RankProcesses,
)
from shardcase.engine.python_tests import device_count
from shardcase.engine.virtual.devices import cluster
from shardcase.engine.virtual.patches import targets
from shardcase.protocol.eager_answers import NotRunnable, Stuck, describe_stuck

Reports = list[dict[str, Any]]
"""A test's reports, as pytest serializes them."""
SIGN_WATCHER = "shardcase-signs"
_ONLY_IN_TESTS = (
    "a collective in PyNative mode needs eager ranks. A test gets them under "
    "`--virtual-devices-count N` without `--virtual-devices-no-fork`; an import does not"
)


@dataclass
class Signs:
    """What a test has done while it ran alone."""

    communicated: bool = False
    knows_the_cluster: bool = False
    """Whether it, or its file, has joined the cluster. Other ranks may then communicate."""
    compiled: bool = False
    compiled_in_parallel: bool = False
    raised: bool = False
    """Whether it has failed with something other than an assertion."""

    def suggest_ranks(self, failed: bool) -> bool:
        """An eager test may fail on the virtual devices before it gets to its first collective."""
        may_be_ours = self.raised or self.compiled
        if self.communicated or (self.knows_the_cluster and not self.compiled):
            return True
        return failed and may_be_ours and not self.compiled_in_parallel


class SignWatcher:
    """A plugin for the process in which tests run alone."""

    def __init__(self) -> None:
        self.signs = Signs()
        self._knows_the_cluster = False
        for target in (targets.COMMUNICATION_SETUP[0], targets.HCCL.function_at("get_rank_id", 1)):
            target.wrap(self._noting_the_cluster)
        detection.on_collective(self._on_collective)
        for target in targets.NATIVE_COMPILES:
            target.wrap(self._noting_compiles)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        self.signs = Signs()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        self.signs.knows_the_cluster = self._knows_the_cluster or bool(cluster.groups)
        if call.excinfo and call.excinfo.errisinstance(Exception):
            self.signs.raised |= not call.excinfo.errisinstance(AssertionError)

    def _on_collective(self) -> NoReturn:
        __tracebackhide__ = True
        self.signs.communicated = True
        pytest.fail(_ONLY_IN_TESTS)

    def _noting_the_cluster(self, ask: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            self._knows_the_cluster = True
            return ask(*args)

        return call

    def _noting_compiles(self, compile_: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            self.signs.compiled = True
            mode = ms.get_auto_parallel_context("parallel_mode")
            self.signs.compiled_in_parallel |= mode in ("semi_auto_parallel", "auto_parallel")
            return compile_(*args, **kwargs)

        return call


@dataclass(frozen=True)
class OnRanks:
    """How a test has ended on the ranks."""

    reports: Reports | str
    """Text completes a sentence that starts with "the test"."""
    passed: bool = False
    used_ranks: bool = True
    """Whether it has called a collective or made a group."""
    sections: list[tuple[str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class RankSettings:
    count: int
    soc: str
    memory: int
    """The most bytes that the ranks may need together."""


class FileOnRanks:
    """The ranks for the tests of one file. Use it in a process that has run no kernel."""

    def __init__(
        self,
        session: pytest.Session,
        collect: Callable[[], Sequence[pytest.Item]],
        settings: RankSettings,
    ) -> None:
        self._session, self._collect, self._settings = session, collect, settings
        self._ranks: RankProcesses | None = None
        self._printed = bytearray()

    def run(self, test: str, seconds: float) -> OnRanks:
        if (count := self._settings.count) > MOST_RANKS:
            message = f"needs eager ranks, and {count} is more than their limit of {MOST_RANKS}"
            return OnRanks(message, used_ranks=False)
        ranks = self._ranks or RankProcesses(count, self._serve, self._printed.extend)
        self._ranks = None
        try:
            outcome = ranks.run(test, seconds, self._settings.memory)
            if not isinstance(outcome, list):
                return OnRanks(_failure(outcome), False, ranks.communicated, self._take_output())
            self._ranks = ranks
        except OverLimit as limit:
            return OnRanks(str(limit), False, ranks.communicated, self._take_output())
        finally:
            if not self._ranks:
                ranks.end()
        reports, made_groups = outcome[0].value
        return OnRanks(reports, True, ranks.communicated or made_groups, self._take_output())

    def end(self, seconds: float) -> bool:
        """Tears down the fixtures of the file, and ends the ranks. False if the teardown failed."""
        ranks, self._ranks = self._ranks, None
        if not ranks:
            return True
        try:
            return isinstance(ranks.run(None, seconds), list)
        except OverLimit:
            return False
        finally:
            ranks.end()
            self._take_output()

    def _take_output(self) -> list[tuple[str, str]]:
        text = self._printed.decode(errors="replace")
        self._printed.clear()
        if self._session.config.option.capture == "no":
            print(text, end="", flush=True)
            return []
        return [("Captured output of the ranks", text)] if text else []

    def _serve(self, rank: int, pipe: Connection) -> None:
        _stop_capturing(self._session.config)
        device_count.launch.rank = rank
        runner = _RankRunner(self._session.config, pipe, rank, self._settings)
        items = {item.nodeid: item for item in self._collect()}
        self._session.config.pluginmanager.register(runner)
        while test := pipe.recv():
            runner.run(items.get(test))
        self._session._setupstate.teardown_exact(None)
        pipe.send(Finished(None))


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
    """A plugin for each rank."""

    def __init__(
        self, config: pytest.Config, pipe: Connection, rank: int, settings: RankSettings
    ) -> None:
        from shardcase.engine.eager import eager_rank, kernels

        self._config, self._pipe, self._rank, self._count = config, pipe, rank, settings.count
        self._link = eager_rank.become_rank(rank, settings.count, settings.soc, pipe)
        self._obstacle, self._replaced = eager_rank.obstacle, kernels.replaced
        self._reports: Reports = []

    def run(self, item: pytest.Item | None) -> None:
        if item is None:
            self._pipe.send(Failed(f"was not found when rank {self._rank} imported its file"))
            return
        self._reports = []
        self._replaced.clear()
        self._link.calls.clear()
        earlier_groups = dict(cluster.groups)
        # The file stays set up, since the next test may need the ranks too.
        self._config.hook.pytest_runtest_protocol(item=item, nextitem=item.getparent(pytest.Module))
        sys.stdout.flush()
        self._pipe.send(Finished((self._reports, cluster.groups != earlier_groups)))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        runtestprotocol(item, log=False, nextitem=nextitem)
        return True

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        if not (yield).excinfo:
            try:
                self._link.drain()
            except Exception as error:
                found = self._obstacle(error)
                self._give_up(_not_checked(found) if found else f"failed in a kernel: {error}")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if found := self._obstacle(call.excinfo.value if call.excinfo else None):
            self._give_up(_not_checked(found))
        report.user_properties += [
            ("ranks", self._count),
            ("replaced", ", ".join(sorted(self._replaced))),
        ]
        if self._replaced and call.when == "call":
            report.sections.append(
                ("Operators that shardcase replaced", report.user_properties[-1][1])
            )
        if report.failed and call.excinfo:
            _name_the_rank(report, self._rank)
        self._keep(report)
        # A strict `xfail` that has passed on this rank may still fail on another.
        if call.excinfo and (report.failed or hasattr(report, "wasxfail")):
            # Its teardown may wait for ranks that never come.
            if call.when != "teardown":
                self._keep(
                    pytest.TestReport(
                        report.nodeid,
                        report.location,
                        {},
                        "passed",
                        None,
                        "teardown",
                        user_properties=report.user_properties,
                    )
                )
            self._give_up(self._reports)

    def _keep(self, report: pytest.TestReport) -> None:
        hook = self._config.hook
        self._reports.append(hook.pytest_report_to_serializable(config=self._config, report=report))

    def _give_up(self, cause: Reports | str) -> NoReturn:
        sys.stdout.flush()
        self._pipe.send(Failed(cause))
        os._exit(0)


def _name_the_rank(report: pytest.TestReport, rank: int) -> None:
    failure: Any = report.longrepr
    if crash := getattr(failure, "reprcrash", None):
        crash.message = f"rank {rank}: {crash.message}"
        failure.addsection("shardcase", f"This failure is that of rank {rank}.")
    else:
        report.longrepr = f"rank {rank}: {failure}"


def _failure(outcome: RankFault | Stuck) -> Reports | str:
    from shardcase.engine.eager.eager_rank import death_as_answer

    if isinstance(outcome, Stuck):
        message, details, fix = describe_stuck(outcome, os.path.relpath)
        return "\n  ".join((f"can't finish: {message}", *details, fix))
    if not isinstance(outcome.cause, Died):
        cause: Reports | str = outcome.cause
        return cause
    death = death_as_answer(outcome.cause, outcome.rank)
    return _not_checked(death) if isinstance(death, NotRunnable) else death.reason


def _not_checked(obstacle: NotRunnable) -> str:
    where = os.path.relpath(obstacle.line) if obstacle.line else ""
    return "\n  ".join(filter(None, (f"was not checked: {obstacle.reason}", where, obstacle.fix)))


def headline(reports: Reports | str) -> str:
    """The first line of a test's failure."""
    if isinstance(reports, str):
        return f"the test {reports}"
    failure = next((report["longrepr"] for report in reports if report["outcome"] == "failed"), "")
    text = failure["reprcrash"]["message"] if isinstance(failure, dict) else str(failure)
    return str(text).partition("\n")[0]
