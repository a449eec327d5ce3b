"""A pytest plugin under which a test file that hangs or crashes costs only its own tests.

Each file's tests run in a fork, which sends their reports back. After a crash or a time-out the
rest of the file goes on in a new fork. Test files change MindSpore's context as they are imported,
so the forks come from a copy of pytest that has imported none. Only loaded inside pytest.
"""

import contextlib
import inspect
import math
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Literal

import pytest
from _pytest.runner import pytest_make_collect_report, runtestprotocol

from shardcase.engine.process import libc
from shardcase.engine.python_tests.eager_signs import SIGN_WATCHER, Signs
from shardcase.engine.python_tests.eager_tests import (
    FileOnRanks,
    OnRanks,
    RankSettings,
    Reports,
    headline,
)
from shardcase.protocol.process_memory import Forks


class LostError(Exception):
    """The fork died, or ran out of time or memory. The text says which."""


class Fork:
    """A copy of this process that answers requests with `answer`."""

    def __init__(self, answer: Callable[[Any], Any]) -> None:
        self._pipe, theirs = Pipe()
        sys.stdout.flush()
        sys.stderr.flush()
        self._pid = os.fork()
        if self._pid == 0:
            self._pipe.close()
            libc.die_with_parent()
            _serve(theirs, answer)
        theirs.close()

    def ask(self, request: Any, seconds: float, memory: float = math.inf) -> Any:
        """`memory` is the most bytes that the fork may need beyond those of this process."""
        try:
            self._pipe.send(request)
            deadline, fork = time.monotonic() + seconds, Forks(lambda: [self._pid])
            # A process that the test started may keep the pipe open after the fork has died.
            while not self._pipe.poll(0.2) and self._alive():
                if time.monotonic() > deadline:
                    self.end()
                    raise LostError(f"timed out after {seconds:g} s")
                if memory < math.inf and fork.own_bytes() > memory:
                    self.end()
                    raise LostError(f"ran out of memory: it passed {memory / 2**20:,.0f} MiB")
            if self._pipe.poll():
                return self._pipe.recv()
        except (EOFError, ConnectionError):
            pass
        status = self.end(grace=5)
        if status < 0:
            raise LostError(f"crashed with {signal.Signals(-status).name}")
        raise LostError(f"ended its process with status {status}")

    def end(self, grace: float = 0) -> int:
        self._pipe.close()
        deadline = time.monotonic() + grace
        while self._alive() and time.monotonic() < deadline:
            time.sleep(0.005)
        os.kill(self._pid, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])

    def _alive(self) -> bool:
        return os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None


def _serve(pipe: Connection, answer: Callable[[Any], Any]) -> None:
    status = 0
    try:
        with contextlib.suppress(EOFError, KeyboardInterrupt):
            while True:
                reply = answer(pipe.recv())
                sys.stdout.flush()
                sys.stderr.flush()
                pipe.send(reply)
    except BaseException:
        traceback.print_exc()
        status = 1
    finally:
        os._exit(status)  # never return into the parent's pytest


@dataclass(frozen=True)
class _Request:
    file: Path
    test: str
    following: str | None
    """The next test of the same file, which decides what is torn down."""


@dataclass(frozen=True)
class _Ending:
    reports: Reports | str
    """Text says how the test was lost. It completes a sentence that starts with "the test"."""
    sections: Sequence[tuple[str, str]] = ()

    @property
    def failed(self) -> bool:
        return isinstance(self.reports, str) or any(r["outcome"] == "failed" for r in self.reports)


def _chosen(alone: _Ending, signs: Signs, on_ranks: OnRanks) -> _Ending:
    """A failure in graph mode stands, unless the test has shown that it is written for ranks."""
    tells_more = on_ranks.passed or not (on_ranks.rank_0_failed or alone.failed)
    if signs.communicated or on_ranks.used_ranks or (tells_more and not signs.compiled):
        return _Ending(on_ranks.reports, on_ranks.sections)
    failure = headline(on_ranks.reports)
    if on_ranks.passed or not alone.failed or failure.endswith(headline(alone.reports)):
        return alone
    section = "On eager ranks, it fails before any collective", failure
    return _Ending(alone.reports, [section, *on_ranks.sections])


class _FileRunner:
    """Runs tests in a fork for each file. Answers with their reports, or with how it was lost."""

    def __init__(
        self, session: pytest.Session, seconds: float, memory: float, ranks: RankSettings | None
    ) -> None:
        self._session, self._seconds, self._memory = session, seconds, memory
        self._file: Path
        self._ranks = None
        if ranks:
            self._ranks = FileOnRanks(session, lambda: _collect_quietly(session, self._file), ranks)
        self._fork: Fork | None = None
        self._items: dict[str, pytest.Item] = {}
        self._reports: list[pytest.TestReport] = []

    def __call__(self, request: _Request) -> _Ending:
        self._file = request.file
        ending, signs = self._alone(request)
        if self._ranks and signs.suggest_ranks(ending.failed):
            ending = _chosen(ending, signs, self._ranks.run(request.test, self._seconds))
        if self._ranks and request.following is None:
            failure = self._ranks.end(self._seconds)
            if failure and not ending.failed:
                return _Ending(f"did not fail, but the teardown of its file {failure}")
        return ending

    def _alone(self, request: _Request) -> tuple[_Ending, Signs]:
        self._fork = fork = self._fork or Fork(self._run)
        try:
            answer: tuple[_Ending, Signs] = fork.ask(request, self._seconds, self._memory)
        except LostError as lost:
            self._fork = None
            return _Ending(str(lost)), Signs(compiled=True) if "crashed" in str(lost) else Signs()
        if request.following is None:
            fork.end(grace=5)
            self._fork = None
        return answer

    def _run(self, request: _Request) -> tuple[_Ending, Signs]:
        config = self._session.config
        watcher = config.pluginmanager.get_plugin(SIGN_WATCHER)
        if not self._items:
            items = _collect_quietly(self._session, request.file)
            self._items = {item.nodeid: item for item in items}
            config.pluginmanager.register(self)
        if request.test not in self._items:
            lost = "was not found when its file was imported again. Give it a fixed id"
            return _Ending(lost), Signs()
        item, following = self._items[request.test], self._items.get(request.following or "")
        # Through the hook, whose wrappers explain failed assertions and filter warnings.
        config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        serialize = config.hook.pytest_report_to_serializable
        reports = [serialize(config=config, report=report) for report in self._reports]
        return _Ending(reports), watcher.signs if watcher else Signs()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        self._reports = []
        setup, *others = runtestprotocol(item, log=False, nextitem=nextitem)
        self._reports = [setup, *self._reports, *others]
        return True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Subtests log their own reports, which would stay in the fork."""
        self._reports.append(report)


def _collect_quietly(session: pytest.Session, file: Path) -> list[pytest.Item]:
    """Collect a file's tests without reporting them, since pytest has listed them already."""
    plugins = session.config.pluginmanager
    terminal = plugins.get_plugin("terminalreporter")
    for plugin in plugins.get_plugins():
        listens = hasattr(plugin, "pytest_collectreport") and not inspect.ismodule(plugin)
        if isinstance(plugin, Isolation) or (listens and plugin is not session):
            plugins.unregister(plugin)
    session.perform_collect([str(file)])
    if terminal:  # a failed `assert` asks it for colours
        plugins.register(terminal, "terminalreporter")
    return session.items


class Isolation:
    def __init__(
        self, seconds: float, memory: float = math.inf, ranks: RankSettings | None = None
    ) -> None:
        """With `ranks`, the tests that communicate in PyNative mode run on them."""
        self._seconds, self._memory, self._ranks = seconds, memory, ranks
        self._source: Fork | None = None
        self._run_test: Callable[[_Request], _Ending]

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        self._source = source = Fork(_FileRunner(session, self._seconds, self._memory, self._ranks))
        self._run_test = lambda request: source.ask(request, math.inf)

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> pytest.CollectReport | None:
        """Try the import in a fork first: once it runs here, nothing can stop it."""
        from shardcase.engine.virtual import host

        if not isinstance(collector, pytest.Module) or not host.may_fork():
            return None
        trial = Fork(lambda _: pytest_make_collect_report(collector).outcome)
        try:
            trial.ask(None, self._seconds, self._memory)
        except LostError as lost:
            return pytest.CollectReport(collector.nodeid, "failed", f"the import {lost}", [])
        trial.end()
        return None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool | None:
        if item.path.suffix != ".py":  # such as a case, which has a worker of its own
            return None
        following = nextitem.nodeid if nextitem and nextitem.path == item.path else None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for report in self._reports(item, following):
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def pytest_sessionfinish(self) -> None:
        if self._source:
            self._source.end()

    def _reports(self, item: pytest.Item, following: str | None) -> list[pytest.TestReport]:
        config, started = item.config, time.time()
        try:
            ending = self._run_test(_Request(item.path, item.nodeid, following))
        except LostError as lost:
            self._source = None  # it has ended
            pytest.exit(f"the process that starts the tests {lost}", pytest.ExitCode.INTERNAL_ERROR)
        if isinstance(ending.reports, str):
            reports = _reports_of_loss(item, f"the test {ending.reports}", started)
        else:
            restore = config.hook.pytest_report_from_serializable
            reports = [restore(config=config, data=data) for data in ending.reports]
        for report in reports:
            report.sections = [*report.sections, *ending.sections]
        return reports


def _reports_of_loss(item: pytest.Item, message: str, started: float) -> list[pytest.TestReport]:
    sections = []
    capture = item.config.pluginmanager.getplugin("capturemanager")
    if capture and capture.is_globally_capturing():  # the fork wrote to the same files
        out, err = capture.read_global_capture()
        streams = {"Captured stdout call": out, "Captured stderr call": err}
        sections = [(title, text) for title, text in streams.items() if text]
    keywords: dict[str, Literal[1]] = dict.fromkeys(item.keywords, 1)
    where = (item.nodeid, item.location, keywords)
    return [
        pytest.TestReport(*where, "passed", None, "setup"),
        pytest.TestReport(*where, "failed", message, "call", sections, time.time() - started),
        pytest.TestReport(*where, "passed", None, "teardown"),
    ]
