"""The cores and the memory that this process may use. A container may have less than its host."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMINFO = Path("/proc/meminfo")
_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUP = Path("/proc/self/cgroup")
# For each version of control groups: its folder, the files of the limit and of the usage, and the
# prefix of its counters.
_MEMORY_FILES = (
    ("", "memory.max", "memory.current", ""),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
_MOST_RESERVE = 1 << 30


def cores() -> int:
    count = len(os.sched_getaffinity(0))
    try:
        quota, period = (_CGROUPS / "cpu.max").read_text().split()
        return min(count, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):
        return count


def is_short_of_memory() -> bool:
    """Whether less than a reserve is left: a tenth of the whole, and at most 1 GiB."""
    return any(free < min(whole // 10, _MOST_RESERVE) for free, whole in _memories())


def _memories() -> Iterator[tuple[int, int]]:
    """The free and the whole bytes of the machine, and of each control group that limits us."""
    with suppress(OSError, KeyError):
        counters = _counters(_MEMINFO)
        yield counters["MemAvailable"] << 10, counters["MemTotal"] << 10
    for name, limit_file, usage_file, prefix in _MEMORY_FILES:
        for folder in _own_groups(name):
            with suppress(OSError, ValueError, KeyError):  # a group without a limit says "max"
                limit = int((folder / limit_file).read_text())
                used = int((folder / usage_file).read_text())
                counters = _counters(folder / "memory.stat")
                cached = counters[f"{prefix}active_file"] + counters[f"{prefix}inactive_file"]
                yield limit - used + cached, limit


def _own_groups(controller: str) -> list[Path]:
    """The folders of our control group and of those above it."""
    with suppress(OSError):
        if found := re.search(f"^\\d+:{controller}:/(.*)", _OWN_CGROUP.read_text(), re.MULTILINE):
            own = Path(found[1])
            return [_CGROUPS / controller / group for group in (own, *own.parents)]
    return []


def _counters(file: Path) -> dict[str, int]:
    return {name: int(value) for name, value in re.findall(r"(\w+):? +(\d+)", file.read_text())}
