"""Getting cases answered: workers, time and memory limits, the cache, partitions and Dask."""

from shardcase.run.options import Options
from shardcase.run.session import Session

__all__ = ["Options", "Session"]
