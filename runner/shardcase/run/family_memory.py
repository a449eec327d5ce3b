"""The memory of the processes that a worker has started, such as its eager ranks."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

_PAUSE_SECONDS = 0.2
_SHARE_OF_TIME = 0.05
"""With many ranks a look is slow, and looking may take only this share of the time."""


class Family:
    """All of them are in the worker's process group."""

    def __init__(self, worker: int) -> None:
        self._worker = worker
        self._bytes = 0
        self._next_look = time.monotonic() + _PAUSE_SECONDS

    def own_bytes(self) -> int:
        """What they need beyond the worker's memory. Pages that a fork shares are not counted."""
        if (started := time.monotonic()) >= self._next_look:
            pids = (int(entry.name) for entry in os.scandir("/proc") if entry.name.isdecimal())
            self._bytes = sum(self._written_by(pid) for pid in pids if pid != self._worker)
            spent = time.monotonic() - started
            self._next_look = started + max(_PAUSE_SECONDS, min(spent / _SHARE_OF_TIME, 2))
        return self._bytes

    def _written_by(self, pid: int) -> int:
        with suppress(OSError):  # it has ended meanwhile
            if os.getpgid(pid) == self._worker:
                summary = Path(f"/proc/{pid}/smaps_rollup").read_bytes()
                return sum(map(int, re.findall(rb"Private_Dirty:\s*(\d+) kB", summary))) << 10
        return 0
