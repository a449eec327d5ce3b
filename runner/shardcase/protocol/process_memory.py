"""The memory of forked processes, which both a worker's watcher and pytest's ranks are held to."""

import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.2, 2
_SHARE_OF_TIME = 0.05
"""With many processes a look is slow, and looking may take only this share of the time."""


class Forks:
    def __init__(self, pids: Callable[[], Iterable[int]]) -> None:
        self._pids = pids
        self._bytes = 0
        self._next_look = time.monotonic() + _PAUSE_SECONDS

    def own_bytes(self) -> int:
        """What they need beyond their parent's memory. Pages that they share are not counted."""
        if (started := time.monotonic()) >= self._next_look:
            work = time.thread_time()
            self._bytes = sum(map(_written_by, self._pids()))
            pause = (time.thread_time() - work) / _SHARE_OF_TIME
            self._next_look = started + max(_PAUSE_SECONDS, min(pause, _LONGEST_PAUSE_SECONDS))
        return self._bytes


def _written_by(pid: int) -> int:
    with suppress(OSError):  # it has ended meanwhile
        summary = Path(f"/proc/{pid}/smaps_rollup").read_bytes()
        return sum(map(int, re.findall(rb"Private_Dirty:\s*(\d+) kB", summary))) << 10
    return 0
