"""The memory of forked processes, which both a worker's watcher and pytest's ranks are held to."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

_PAUSE_SECONDS = 0.2
_SLOW_READS_IN_A_LOOK = 2


class Forks:
    """It is quick to read what a process holds, and slow to read how much of that it shares.

    So the first is read for all processes in each look, and the second for a few in turn.
    """

    def __init__(self, pids: Callable[[], Iterable[int]]) -> None:
        self._pids = pids
        self._shared: dict[int, int] = {}
        """The process whose figure is the oldest comes first."""
        self._bytes = 0
        self._next_look = time.monotonic() + _PAUSE_SECONDS

    def own_bytes(self) -> int:
        """What they need beyond their parent's memory. Pages that they share are not counted."""
        if time.monotonic() >= self._next_look:
            held = {pid: _sizes(pid, "status")["RssAnon"] for pid in self._pids()}
            known = {pid: shared for pid, shared in self._shared.items() if pid in held}
            # A new fork shares all that it holds.
            self._shared = {pid: size for pid, size in held.items() if pid not in known} | known
            for pid in list(self._shared)[:_SLOW_READS_IN_A_LOOK]:
                del self._shared[pid]
                sizes = _sizes(pid, "smaps_rollup")
                self._shared[pid] = sizes["Anonymous"] - sizes["Private_Dirty"]
            self._bytes = sum(max(size - self._shared[pid], 0) for pid, size in held.items())
            self._next_look = time.monotonic() + _PAUSE_SECONDS
        return self._bytes


def _sizes(pid: int, file: str) -> Counter[str]:
    try:
        text = Path(f"/proc/{pid}/{file}").read_text(errors="replace")
    except OSError:  # it has ended meanwhile
        return Counter()
    return Counter({name: int(size) << 10 for name, size in re.findall(r"(\w+):\s*(\d+) kB", text)})
