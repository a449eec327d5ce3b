"""Where workers keep their files.

A plan is read from dumps that MindSpore writes there, and it does not say when a full disk cuts
one short. So we trust no answer that was made while the disk was nearly full.
"""

import os
import shutil
from pathlib import Path

from shardcase.engine.virtual.support import UnsupportedError

_LEAST_ROOM = 32 << 20
_AMPLE_ROOM = 1 << 30


def choose() -> Path:
    """The path for a new temporary folder, outside the user's project."""
    names = (os.environ.get("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm")
    places = [Path(name).resolve() for name in names if name and os.access(name, os.W_OK | os.X_OK)]
    place = max(places, key=lambda place: min(_room(place), _AMPLE_ROOM), default=None)
    if place is None or not has_room(place):
        raise UnsupportedError(
            "no folder has room for temporary files. Set TMPDIR to one that has."
        )
    return place / f"shardcase-{os.urandom(8).hex()}"


def has_room(folder: Path) -> bool:
    return _room(folder) >= _LEAST_ROOM


def _room(folder: Path) -> int:
    try:
        return shutil.disk_usage(folder).free if folder.is_dir() else 0
    except OSError:
        return 0
