"""A pytest plugin under which a test file that hangs or crashes costs only its own tests.

Each file's tests run in a fork, which sends their reports back. After a crash or a time-out the
rest of the file goes on in a new fork. Only loaded inside pytest, so it may import it.
"""

import contextlib
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

import pytest
from _pytest.runner import pytest_make_collect_report, runtestprotocol


class LostError(Exception):
    """The fork died or ran out of time. The text says which."""


class Fork:
    """A copy of this process that answers requests with `answer`."""

    def __init__(self, answer: Callable[[Any], Any]) -> None:
        self._pipe, theirs = Pipe()
        sys.stdout.flush()
        sys.stderr.flush()
        self._pid = os.fork()
        if self._pid == 0:
            self._pipe.close()
            _serve(theirs, answer)
        theirs.close()

    def ask(self, request: Any, seconds: float) -> Any:
        try:
            self._pipe.send(request)
            deadline = time.monotonic() + seconds
            # A process that the test started may keep the pipe open after the fork has died.
            while not self._pipe.poll(0.2) and self._alive():
                if time.monotonic() > deadline:
                    self.end()
                    raise LostError(f"timed out after {seconds:g} s")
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


class Isolation:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._fork: Fork | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> pytest.CollectReport | None:
        """Try the import in a fork first: once it runs here, nothing can stop it."""
        if not isinstance(collector, pytest.Module):
            return None
        trial = Fork(lambda _: pytest_make_collect_report(collector).outcome)
        try:
            trial.ask(None, self._seconds)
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
        following = nextitem if nextitem and nextitem.path == item.path else None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for report in self._run(item, following):
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        if following is None:
            self.pytest_sessionfinish()
        return True

    def pytest_sessionfinish(self) -> None:
        if self._fork:
            self._fork.end(grace=5)
            self._fork = None

    def _run(self, item: pytest.Item, following: pytest.Item | None) -> list[pytest.TestReport]:
        config, started = item.config, time.time()
        if self._fork is None:
            self._fork = Fork(_test_runner(item.session))
        try:
            sent = self._fork.ask((id(item), id(following)), self._seconds)
        except LostError as lost:
            self._fork = None
            return _reports_of_loss(item, f"the test {lost}", started)
        return [config.hook.pytest_report_from_serializable(config=config, data=d) for d in sent]


def _test_runner(session: pytest.Session) -> Callable[[tuple[int, int]], list[Any]]:
    items = {id(item): item for item in session.items}  # a fork keeps addresses
    config = session.config

    def run(request: tuple[int, int]) -> list[Any]:
        reports = runtestprotocol(items[request[0]], log=False, nextitem=items.get(request[1]))
        return [config.hook.pytest_report_to_serializable(config=config, report=r) for r in reports]

    return run


def _reports_of_loss(item: pytest.Item, message: str, started: float) -> list[pytest.TestReport]:
    sections = []
    capture = item.config.pluginmanager.getplugin("capturemanager")
    if capture and capture.is_globally_capturing():  # the fork wrote to the same files
        out, err = capture.read_global_capture()
        streams = {"Captured stdout call": out, "Captured stderr call": err}
        sections = [(title, text) for title, text in streams.items() if text]
    keywords = dict.fromkeys(item.keywords, 1)
    where = (item.nodeid, item.location, keywords)
    return [
        pytest.TestReport(*where, "passed", None, "setup"),
        pytest.TestReport(*where, "failed", message, "call", sections, time.time() - started),
        pytest.TestReport(*where, "passed", None, "teardown"),
    ]
