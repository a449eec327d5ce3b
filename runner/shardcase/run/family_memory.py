"""The memory of the processes that a worker has started, such as its eager ranks."""

import os
from collections.abc import Iterator
from contextlib import suppress

from shardcase.protocol.process_memory import Forks


class Family(Forks):
    """All of them are in the worker's process group."""

    def __init__(self, worker: int) -> None:
        super().__init__(lambda: _others_in_group(worker))


def _others_in_group(leader: int) -> Iterator[int]:
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):  # noqa: PTH208 - it is faster
        with suppress(OSError):
            if pid != leader and os.getpgid(pid) == leader:
                yield pid
