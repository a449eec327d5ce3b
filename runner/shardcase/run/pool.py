"""The workers of this machine."""

import contextlib
import threading

from shardcase.protocol.answers import Crash, Reply
from shardcase.run.errand import Errand, Stopped, Withdrawn
from shardcase.run.parent_handle import Parent, ParentLostError
from shardcase.run.permits import GaveWay, Permit, Permits
from shardcase.run.worker_handle import Request, Worker


class Pool:
    """Thread-safe. It starts nothing until it is needed."""

    def __init__(self, executable: str, size: int) -> None:
        self._executable = executable
        self._permits = Permits(size)
        self._lock = threading.Lock()
        self._parent: Parent | None = None
        self._apart: list[Parent] = []
        self._idle: list[Worker] = []
        self._stopped = False

    def start(self) -> Parent:
        with self._lock:
            self._check_not_stopped()
            if self._parent is None or self._parent.lost:
                self._discard()
                self._parent = Parent(self._executable)
            return self._parent

    @property
    def idle_workers(self) -> int:
        """How many more jobs could start at once."""
        return self._permits.free

    def ask(self, request: Request, errand: Errand | None = None) -> Reply:
        errand, gave_way = errand or Errand(), False
        while True:
            try:
                with self._permits.take(first=gave_way) as permit:
                    return self._ask_in(permit, request, errand)
            except GaveWay:
                gave_way = True

    def stop(self) -> None:
        """Make every `ask` raise Stopped. Takes no lock, so a signal handler may call it."""
        self._stopped = True
        for parent in filter(None, [self._parent, *self._apart]):
            parent.hang_up()

    def close(self) -> None:
        self.stop()
        with self._lock:
            self._discard()

    def _ask_in(self, permit: Permit, request: Request, errand: Errand) -> Reply:
        if errand.withdrawn:
            raise Withdrawn
        with contextlib.suppress(ParentLostError):
            return self._attempt(request, errand, permit)
        with contextlib.suppress(ParentLostError):
            return self._attempt_apart(request, errand, permit)
        self._check_not_stopped()
        return Reply(Crash("was killed with its parent process, twice in a row"))

    def _attempt(self, request: Request, errand: Errand, permit: Permit) -> Reply:
        parent = self.start()
        self._check_not_stopped()  # `stop` may have missed a parent that was being made
        with self._lock:
            worker = self._idle.pop() if request.shared and self._idle else None
        worker = worker or Worker(parent)
        try:
            reply = worker.ask(request, errand, permit)
        except BaseException:
            worker.close()
            raise
        with self._lock:
            if request.shared and worker.can_be_reused(reply) and not parent.lost:
                self._idle.append(worker)
                return reply
        worker.close()
        return reply

    def _attempt_apart(self, request: Request, errand: Errand, permit: Permit) -> Reply:
        """Retry under a new parent, so a job that kills parents can't hit other jobs again."""
        self._check_not_stopped()
        with contextlib.closing(Parent(self._executable)) as parent:
            self._apart.append(parent)
            try:
                self._check_not_stopped()
                with contextlib.closing(Worker(parent)) as worker:
                    return worker.ask(request, errand, permit)
            finally:
                self._apart.remove(parent)

    def _check_not_stopped(self) -> None:
        if self._stopped:
            raise Stopped

    def _discard(self) -> None:
        if self._parent:
            self._parent.close()
        while self._idle:
            self._idle.pop().close()
