"""How a session runs its cases, and the defaults that follow from the machine."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

GIB = 1 << 30
DEFAULT_TIMEOUT = 300.0
DEFAULT_MEMORY_LIMIT = 8 * GIB
DEFAULT_CACHE = Path(".shardcase_cache")


@dataclass(frozen=True, kw_only=True)
class Options:
    jobs: int | None = None
    """How many cases run at a time. Default: the cores, or the threads of the Dask cluster."""
    timeout: float = DEFAULT_TIMEOUT
    """Seconds, for a case that has no `timeout` of its own."""
    memory_limit: int = DEFAULT_MEMORY_LIMIT
    """Bytes that one worker may hold."""
    numerics: bool = False
    """Compare every case with one device, as `expect: {numerics: true}` does."""
    strict: bool = False
    """Turn warnings into failures."""
    cache: str | os.PathLike[str] | None = DEFAULT_CACHE
    """The cache's folder, or None for no cache."""
    python: str | os.PathLike[str] | None = None
    """The Python whose MindSpore runs the cases. Default: this one."""
    scheduler: str | None = None
    """The address of a Dask scheduler."""
    log: bool = False
    """Keep all that MindSpore prints in `Result.log`. Nothing is then taken from the cache."""

    def __post_init__(self) -> None:
        for name in ("jobs", "timeout", "memory_limit"):
            value = getattr(self, name)
            if value is not None and not value > 0:
                raise ValueError(f"{name} must be above 0, not {value}")


def cores() -> int:
    """A container may see all of its host's cores, and have a quota of two."""
    count = len(os.sched_getaffinity(0))
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(count, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):
        return count
