"""How a session runs its cases."""

import os
from dataclasses import dataclass
from pathlib import Path


class _DefaultSeconds(float):
    """A time limit that the user did not choose."""


class _DefaultBytes(int):
    """A memory limit that the user did not choose."""


GIB = 1 << 30
DEFAULT_TIMEOUT: float = _DefaultSeconds(300)
DEFAULT_MEMORY_LIMIT: int = _DefaultBytes(8 * GIB)
# The defaults for the user's own code. One rank of DeepSeek-V3 takes about 300 s and 6 GB.
CODE_TIMEOUT = 1800.0
CODE_MEMORY_LIMIT = 16 * GIB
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

    def limits(self, for_code: bool) -> tuple[float, int]:
        """The seconds and the bytes of one job. The defaults are higher for the user's own code."""
        more_time = for_code and isinstance(self.timeout, _DefaultSeconds)
        more_memory = for_code and isinstance(self.memory_limit, _DefaultBytes)
        return (
            CODE_TIMEOUT if more_time else self.timeout,
            CODE_MEMORY_LIMIT if more_memory else self.memory_limit,
        )
