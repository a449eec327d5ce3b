"""Writing a file so that readers see the old one or the new one, never half of it."""

import os
import stat
from pathlib import Path


def write_atomically(path: Path, data: str | bytes) -> None:
    """Text is written as UTF-8, with its line endings as they are."""
    content = data.encode("utf-8", "backslashreplace") if isinstance(data, str) else data
    mode = path.stat().st_mode if path.exists() else None
    if mode is not None and not stat.S_ISREG(mode):  # such as /dev/stdout: not ours to replace
        path.write_bytes(content)
        return
    path = path.resolve()  # keep a symbolic link, and replace what it points to
    draft = path.with_name(f".shardcase-{os.urandom(6).hex()}.tmp")
    try:
        draft.write_bytes(content)
        if mode is not None:
            draft.chmod(stat.S_IMODE(mode))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
