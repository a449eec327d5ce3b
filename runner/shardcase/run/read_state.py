"""The present state of the files and variables that a job read."""

import hashlib
import os
import stat
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from shardcase.protocol.notes import Reads

# Reading a larger file would take longer than it is worth, so its time stands for its content.
_LARGEST_HASHED = 64 << 20
_SUFFIXES_OF_CODE = ("", ".py", ".pyc", ".so", ".pth", ".dist-info", ".egg-info")


def fingerprint_of_reads(reads: Reads) -> str:
    """A hash that changes if the same job would now read something else."""
    digest = hashlib.sha256()
    for state in _states(reads):
        digest.update(ascii(state).encode())
    return digest.hexdigest()


def changed_since(reads: Reads, nanoseconds: int) -> bool:
    """Whether one of the files, or of the listed folders, has changed since that time."""
    files = (status for status in map(_status, reads.files) if status)
    statuses = [status for status in files if not stat.S_ISDIR(status.st_mode)]
    statuses += filter(None, map(_status, reads.listed))
    return any(status.st_ctime_ns >= nanoseconds for status in statuses)


def _states(reads: Reads) -> Iterator[object]:
    yield from map(_file_state, reads.files)
    yield from map(_entries, reads.listed)
    for folder in reads.searched:  # a new report or log in it changes no import
        yield [name for name in _entries(folder) if _may_be_code(name)]
    yield from map(os.environ.get, reads.variables)
    if reads.listed_variables:
        yield sorted(os.environ)


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)  # noqa: PTH116 - there are thousands, and a Path is slow to make
    except OSError:
        return None


def _file_state(path: str) -> object:
    if (status := _status(path)) is None or not stat.S_ISREG(status.st_mode):
        return status and stat.S_IFMT(status.st_mode)
    if status.st_size > _LARGEST_HASHED:
        return status.st_size, status.st_mtime_ns
    return _content_hash(path, (status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache(maxsize=1 << 15)
def _content_hash(path: str, _version: object) -> str:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError:
        return "unreadable"


def _entries(folder: str) -> list[str]:
    try:
        return sorted(set(os.listdir(folder)) - {"__pycache__"})  # noqa: PTH208
    except OSError:
        return []


def _may_be_code(name: str) -> bool:
    return not name.startswith(".") and Path(name).suffix in _SUFFIXES_OF_CODE
