"""How many jobs run at once: one for each worker, and fewer if the machine's memory runs short.

Nobody knows before a compile how much memory it will take. So jobs start freely. When memory runs
short, the newest job gives way, and starts again when another has ended.
"""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from shardcase.run.machine import is_short_of_memory

# A job that ends below this peak says nothing about the large ones, so one more may start.
_SMALL_JOB = 1 << 30


class GaveWay(Exception):
    """The job was ended to leave its memory to older ones. It must be run again."""


class Permit:
    """The right to run one job."""

    def __init__(self, permits: "Permits") -> None:
        self._permits = permits
        self.peak = 0
        """The most memory that its worker has held."""

    def must_give_way(self) -> bool:
        return self._permits.is_newest_of_several(self) and is_short_of_memory()


class Permits:
    """Thread-safe. Permits are given in the order in which they are asked for."""

    def __init__(self, size: int) -> None:
        self._size = self._limit = size
        self._change = threading.Condition()
        self._waiting: deque[Permit] = deque()
        self._running: list[Permit] = []

    @property
    def free(self) -> int:
        return max(0, self._limit - len(self._running) - len(self._waiting))

    @contextmanager
    def take(self, first: bool = False) -> Iterator[Permit]:
        """Waits for a permit. With `first`, it goes ahead of all that are waiting."""
        permit, gave_way = Permit(self), False
        try:
            self._wait_for(permit, first)
            yield permit
        except GaveWay:
            gave_way = True
            raise
        finally:
            self._release(permit, gave_way)

    def is_newest_of_several(self, permit: Permit) -> bool:
        with self._change:
            return len(self._running) > 1 and self._running[-1] is permit

    def _wait_for(self, permit: Permit, first: bool) -> None:
        with self._change:
            self._waiting.insert(0 if first else len(self._waiting), permit)
            self._change.wait_for(
                lambda: self._waiting[0] is permit and len(self._running) < self._limit
            )
            self._running.append(self._waiting.popleft())
            self._change.notify_all()

    def _release(self, permit: Permit, gave_way: bool) -> None:
        with self._change:
            (self._running if permit in self._running else self._waiting).remove(permit)
            if gave_way:
                self._limit = max(1, len(self._running))
            elif not self._running and not self._waiting:
                self._limit = self._size
            elif permit.peak < _SMALL_JOB:
                self._limit = min(self._size, self._limit + 1)
            self._change.notify_all()
