"""A process for each rank, and the coordinator that passes their collectives on.

Every rank has a pipe to the coordinator, and sleeps in a read while it waits. Nothing is in a
file or in shared memory, and the kernel kills the ranks when the coordinator ends.
"""

import math
import os
import selectors
import signal
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from shardcase.engine.eager.meetings import Meetings
from shardcase.engine.eager.messages import Failed, Finished, Pause, Submission
from shardcase.engine.process import libc
from shardcase.protocol.eager_answers import Stuck
from shardcase.protocol.process_memory import Forks

MOST_RANKS = 256
_LOOK_SECONDS = 0.25
_GRACE_SECONDS = 2.0
"""After a fault, how long the running ranks may take to stop. The report then has all of them."""
_KEPT_BYTES = 1 << 14


class OverLimit(Exception):
    """The ranks have taken too much time or memory. The text says which."""


@dataclass(frozen=True)
class Died:
    status: int
    """As `os.waitstatus_to_exitcode` gives it."""
    output: str
    """The end of what the rank has printed."""


@dataclass(frozen=True)
class RankFault:
    rank: int
    cause: Any
    """What the rank has sent in `Failed`, or a `Died`."""
    others: tuple[int, ...] = ()
    """The other ranks that have failed too."""


@dataclass
class _Process:
    rank: int
    pid: int
    pipe: Connection
    output: int
    printed: bytearray = field(default_factory=bytearray)
    unfinished_line: bytes = b""
    status: int | None = None


def _print_to_stderr(text: bytes) -> None:
    os.write(2, text)


class RankProcesses:
    """Forks at once, so make it before this process has run a kernel. Always call `end`."""

    def __init__(
        self,
        count: int,
        serve: Callable[[int, Connection], None],
        show: Callable[[bytes], object] = _print_to_stderr,
    ) -> None:
        """`serve` runs in each rank. `show` gets what the ranks print, a line with its rank."""
        self._processes: list[_Process] = []
        self._show = show
        self.communicated = False
        """Whether a rank has called a collective in the last task."""
        sys.stdout.flush()
        sys.stderr.flush()
        try:
            for rank in range(count):
                self._fork(rank, serve)
        except BaseException:
            self.end()
            raise

    def run(
        self, task: Any, seconds: float = math.inf, memory: float = math.inf
    ) -> list[Finished] | RankFault | Stuck:
        """Gives every rank the task. After a fault, the ranks can't take another.

        Raises OverLimit. A worker needs no limits here, since it is watched from outside.
        """
        self.communicated = False
        self._meetings, self._ended = Meetings(), dict[int, Finished | Failed | Died]()
        with selectors.DefaultSelector() as self._selector:
            for process in self._processes:
                self._selector.register(process.pipe, selectors.EVENT_READ, process)
                self._selector.register(process.output, selectors.EVENT_READ, process)
            for process in self._processes:
                self._send(process, task)
            self._coordinate(seconds, memory)
            for process in self._processes:
                self._read_output(process, to_the_end=True)
        ended = [
            self._ended[process.rank] for process in self._processes if process.rank in self._ended
        ]
        return self._fault() or [end for end in ended if isinstance(end, Finished)]

    def end(self) -> None:
        for process in self._processes:
            if process.status is None:
                os.kill(process.pid, signal.SIGKILL)
        while self._processes:
            process = self._processes.pop()
            if process.status is None:
                os.waitpid(process.pid, 0)
            process.pipe.close()
            os.close(process.output)

    def _fork(self, rank: int, serve: Callable[[int, Connection], None]) -> None:
        ours, theirs = Pipe()
        output, printing = os.pipe()
        coordinator = os.getpid()
        if not (pid := os.fork()):
            for pipe, other in [(ours, output), *((p.pipe, p.output) for p in self._processes)]:
                pipe.close()
                os.close(other)
            _be_rank(lambda: serve(rank, theirs), printing, coordinator)
        theirs.close()
        os.close(printing)
        os.set_blocking(output, False)
        self._processes.append(_Process(rank, pid, ours, output))

    def _coordinate(self, seconds: float, memory: float) -> None:
        started, forks = time.monotonic(), Forks(lambda: (it.pid for it in self._processes))
        next_look, deadline = time.monotonic() + _LOOK_SECONDS, math.inf
        while len(self._ended) + len(self._meetings.pauses) < len(self._processes):
            for key, _ in self._selector.select(_LOOK_SECONDS):
                if key.fileobj is key.data.pipe:
                    self._receive(key.data)
                elif not self._read_output(key.data):
                    self._selector.unregister(key.fileobj)
            if (now := time.monotonic()) > deadline:
                return
            if now > started + seconds:
                raise OverLimit(f"timed out after {seconds:g} s")
            if memory < math.inf and forks.own_bytes() > memory:
                raise OverLimit(f"ran out of memory: its ranks passed {memory / 2**20:,.0f} MiB")
            if now > next_look:
                next_look = now + _LOOK_SECONDS
                # A process that a rank has started may keep its pipe open after the rank's death.
                for process in self._processes:
                    if process.rank not in self._ended and not process.pipe.poll():
                        self._note_death(process, os.WNOHANG)
                if deadline == math.inf and self._fault():
                    deadline = now + _GRACE_SECONDS

    def _receive(self, process: _Process) -> None:
        try:
            message = process.pipe.recv()
        except (EOFError, OSError):
            self._selector.unregister(process.pipe)
            self._note_death(process)
            return
        match message:
            case Submission(ticket, offer):
                self.communicated = True
                for rank in self._meetings.submit(process.rank, ticket, offer):
                    self._wake(self._processes[rank])
            case Pause():
                self._meetings.pauses[process.rank] = message
                self._wake(process)
            case _:
                self._ended.setdefault(process.rank, message)

    def _wake(self, process: _Process) -> None:
        if (results := self._meetings.wake(process.rank)) is not None:
            self._send(process, results)

    def _send(self, process: _Process, message: Any) -> None:
        try:
            process.pipe.send(message)
        except OSError:
            self._note_death(process)

    def _note_death(self, process: _Process, flags: int = 0) -> None:
        if process.status is None:
            pid, status = os.waitpid(process.pid, flags)
            if not pid:
                return
            process.status = os.waitstatus_to_exitcode(status)
        self._read_output(process, to_the_end=True)
        self._meetings.pauses.pop(process.rank, None)
        died = Died(process.status, process.printed.decode(errors="replace"))
        self._ended.setdefault(process.rank, died)

    def _read_output(self, process: _Process, to_the_end: bool = False) -> bool:
        """False once the rank has closed its output."""
        try:
            chunk = os.read(process.output, 1 << 20)
            is_open = bool(chunk)
        except BlockingIOError:
            chunk, is_open = b"", True
        process.printed += chunk
        del process.printed[:-_KEPT_BYTES]
        *lines, rest = (process.unfinished_line + chunk).split(b"\n")
        if rest and (to_the_end or len(rest) > _KEPT_BYTES):
            lines, rest = [*lines, rest], b""
        process.unfinished_line = rest
        if lines:
            self._show(b"".join(b"[rank %d] %s\n" % (process.rank, line) for line in lines))
        return is_open

    def _fault(self) -> RankFault | Stuck | None:
        """A rank's failure comes first, since it is why the others wait."""
        failed = {r: end for r, end in sorted(self._ended.items()) if not isinstance(end, Finished)}
        if failed:
            first, *others = sorted(failed, key=lambda rank: _is_expected(failed[rank]))
            end = failed[first]
            return RankFault(first, end.cause if isinstance(end, Failed) else end, tuple(others))
        running = (
            set(range(len(self._processes))) - self._ended.keys() - self._meetings.pauses.keys()
        )
        return self._meetings.fault(running, self._ended)


def _is_expected(end: Failed | Died) -> bool:
    return isinstance(end, Failed) and end.expected


def _be_rank(serve: Callable[[], None], printing: int, coordinator: int) -> NoReturn:
    status = 1
    try:
        libc.die_with_parent()
        if os.getppid() == coordinator:
            os.dup2(printing, 1)
            os.dup2(printing, 2)
            os.close(printing)
            serve()
            status = 0
    except (EOFError, KeyboardInterrupt):
        pass
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
    finally:
        os._exit(status)  # never return into the coordinator's code
