"""Our end of one worker: hand it a job, and watch its time and memory until it answers."""

import contextlib
import os
import re
import signal
import socket
import time
from dataclasses import dataclass, replace
from pathlib import Path

from shardcase.codec import Message
from shardcase.protocol import decode
from shardcase.protocol.answers import Answer, Compiled, Crash, Refusal, Reply, Timeout
from shardcase.protocol.crash_owner import STACK_FILE
from shardcase.run import scratch
from shardcase.run.death import explain_death
from shardcase.run.errand import Errand, Withdrawn
from shardcase.run.family_memory import Family
from shardcase.run.log import Log, complaints
from shardcase.run.parent_handle import Parent, ParentLostError
from shardcase.run.permits import GaveWay, Permit

_POLL_SECONDS = 0.05
_SUSPENDED_SECONDS = 5  # a poll takes this long only after Ctrl-Z, which is not the job's fault
_MAX_LOG_BYTES = 256 << 20
_CRASH_LOG_LINES = 20
# MindSpore keeps about 0.3 MB of each compile, and all of a large graph.
_MAX_JOBS = 100
_MAX_GROWTH = 256 << 20


@dataclass(frozen=True)
class Request(Message):
    """A job and the limits that it runs under."""

    job: str
    """The job as JSON."""
    shared: bool
    """Whether the worker may have had other jobs before, and may have more."""
    timeout: float
    memory_limit: int
    log: bool


class Worker:
    def __init__(self, parent: Parent) -> None:
        self._parent = parent
        self._jobs = 0
        self._peak = 0
        self._ended = False
        self._log = Log()
        self._connection, theirs = socket.socketpair()
        try:
            with theirs:
                self._pid = parent.fork(theirs, self._log)
        except BaseException:
            self._connection.close()
            self._log.close()
            raise
        self._family = Family(self._pid)
        self._status_file = Path(f"/proc/{self._pid}/status")
        self._alive()
        self._peak_at_start = self._peak

    def ask(self, request: Request, errand: Errand, permit: Permit) -> Reply:
        """Raises Withdrawn or GaveWay if the job must end early. The worker must then be closed."""
        errand.started = started = time.monotonic()
        try:
            answer = self._exchange(request, started + request.timeout, errand, permit)
        finally:
            errand.started, errand.phase, permit.peak = None, "", self._peak
        seconds = time.monotonic() - started
        if not self._ended and (no_room := self._lack_of_room()):
            answer = no_room
        if isinstance(answer, Compiled):
            answer = replace(answer, doubts=self._log.doubts())
        elif isinstance(answer, Crash):
            answer = replace(answer, compiler_pass=self._log.unfinished_pass())
        lines = self._log.take()
        if isinstance(answer, Refusal):
            here = f"{self._parent.scratch}/{self._pid}/"  # differs from run to run
            log = tuple(line.replace(here, "") for line in complaints(lines) + answer.log)
            answer = replace(answer, exception=answer.exception.replace(here, ""), log=log)
        elif isinstance(answer, Crash):
            answer = replace(answer, log=lines[-_CRASH_LOG_LINES:] + answer.log)
        self._jobs += 1
        return Reply(
            answer,
            seconds,
            alone=self._jobs == 1,
            log=lines if request.log else (),
            environment=self._parent.environment,
        )

    def can_be_reused(self, reply: Reply) -> bool:
        """A compile that did not reach its end may have left anything behind."""
        return (
            isinstance(reply.answer, Compiled)
            and self._jobs < _MAX_JOBS
            and self._peak - self._peak_at_start < _MAX_GROWTH
        )

    def close(self) -> None:
        if not self._ended:
            # Waiting for its exit here keeps the parent free to fork for others.
            with contextlib.suppress(OSError):
                self._connection.shutdown(socket.SHUT_WR)
                self._connection.settimeout(_POLL_SECONDS)
                self._connection.recv(1)
            with contextlib.suppress(ParentLostError):
                self._end()
        self._connection.close()
        self._log.close()

    def _exchange(
        self, request: Request, deadline: float, errand: Errand, permit: Permit
    ) -> Answer:
        unsent, received = memoryview(request.job.encode() + b"\n"), bytearray()
        self._connection.settimeout(_POLL_SECONDS)
        while True:
            chunk, silent, looked = b"", False, time.monotonic()
            try:
                if unsent:
                    unsent = unsent[self._connection.send(unsent, socket.MSG_NOSIGNAL) :]
                elif chunk := self._connection.recv(1 << 18):
                    received += chunk
                else:
                    return self._death()
            except TimeoutError:
                silent = True
            except ConnectionError:
                return self._death()
            if (away := time.monotonic() - looked) > _SUSPENDED_SECONDS:
                deadline += away
            # A process that the worker started may hold the socket open after it has died.
            if not self._alive() and silent:
                return self._death()
            if excess := self._broken_limit(request, deadline):
                self._end()
                return excess
            if b"\n" in chunk:
                *lines, received = received.split(b"\n")
                for message in (decode(bytes(line)) for line in lines):
                    if isinstance(message, Answer):
                        return message
                    errand.hear(message)
            if errand.withdrawn:
                raise Withdrawn
            if silent and permit.must_give_way():
                raise GaveWay

    def _alive(self) -> bool:
        """Whether the worker still runs. This also reads its peak memory from the kernel."""
        try:
            status = self._status_file.read_bytes()
        except OSError:
            return not self._parent.lost
        if memory := re.search(rb"Vm(?:HWM|RSS):\s*(\d+) kB", status):
            self._peak = max(self._peak, (int(memory[1]) << 10) + self._family.own_bytes())
        return b"State:\tZ" not in status

    def _broken_limit(self, request: Request, deadline: float) -> Answer | None:
        if self._peak > request.memory_limit:
            limit = f"{request.memory_limit >> 20:,} MiB"
            fix = "raise --memory-limit, or use smaller shapes"
            return Crash(f"ran out of memory: it passed {limit} (--memory-limit)", fix=fix)
        if time.monotonic() > deadline:
            return Timeout(request.timeout)
        if self._log.size > _MAX_LOG_BYTES:
            fix = "see what it prints with `shardcase run -v`"
            return Crash(f"printed more than {_MAX_LOG_BYTES >> 20} MiB", owner="unknown", fix=fix)
        return None

    def _lack_of_room(self) -> Crash | None:
        folder = self._parent.scratch
        if scratch.has_room(folder):
            return None
        fix = "free some space there, or set TMPDIR to a folder that has more"
        return Crash(f"ran out of disk space in {folder.parent}", fix=fix)

    def _death(self) -> Crash:
        no_room, stack = self._lack_of_room(), ""  # before its files are removed
        with contextlib.suppress(OSError):
            stack = (self._parent.scratch / str(self._pid) / STACK_FILE).read_text(errors="replace")
        try:
            status = self._end()
        except ParentLostError:
            with contextlib.suppress(OSError):  # what the job started, which the parent would end
                os.killpg(self._pid, signal.SIGKILL)
            raise
        return no_room or explain_death(status, stack, self._log.peek()[-_CRASH_LOG_LINES:])

    def _end(self) -> int:
        self._ended = True
        return self._parent.end(self._pid)
