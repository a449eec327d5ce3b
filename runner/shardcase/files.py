"""Finding files, and writing them so that a failure leaves the old content in place."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

_STANDARD_STREAMS = {"/dev/stdout": 1, "/dev/stderr": 2}


def files_under(folder: str | Path, on_error: Callable[[OSError], None]) -> Iterator[str]:
    """All files in a folder and below it. `on_error` is called for each folder that can't be read.

    Hidden folders and virtual environments hold other tools' files, and are left out.
    """
    visited: set[str] = set()
    for parent, folders, names in os.walk(folder, onerror=on_error, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = [
            name
            for name in sorted(folders)
            if not name.startswith(".") and not is_file(Path(parent, name, "pyvenv.cfg"))
        ]
        yield from (f"{parent.rstrip('/')}/{name}" for name in sorted(names))


def is_file(path: str | Path) -> bool:
    """Unlike `Path.is_file`, this does not raise for a locked folder or a very long name."""
    return os.path.isfile(path)  # noqa: PTH113


def write_atomically(path: Path, data: str | bytes) -> None:
    """Readers see the old file or the new one, never half of it.

    Text is written as UTF-8, with its line endings as they are.
    """
    content = data.encode("utf-8", "backslashreplace") if isinstance(data, str) else data
    if is_stream(path):
        with path.open("ab") as stream:
            stream.write(content)
    else:
        _replace(path, content, must_keep_owner=False)


def is_stream(path: Path) -> bool:
    """Whether writing adds to what is there: a device, a pipe, or `/dev/stdout >> log`."""
    if os.path.exists(path) and not is_file(path):  # noqa: PTH110
        return True
    if (descriptor := _STANDARD_STREAMS.get(str(path))) is None:
        return False
    import fcntl

    return bool(fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_APPEND)


def rewrite(path: Path, content: bytes) -> None:
    """Changes the content of a user's file. It keeps its owner, permissions and hard links."""
    if path.stat().st_nlink == 1:
        with suppress(PermissionError):  # the file, or its folder, belongs to someone else
            _replace(path, content, must_keep_owner=True)
            return
    _overwrite(path, content)


def _replace(path: Path, content: bytes, *, must_keep_owner: bool) -> None:
    path = Path(os.path.realpath(path))  # keep a symbolic link, and replace what it points to
    draft = path.with_name(f".shardcase-{os.urandom(6).hex()}.tmp")
    try:
        draft.write_bytes(content)
        with suppress(FileNotFoundError):
            _copy_permissions(path, draft, must_keep_owner)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _copy_permissions(old: Path, new: Path, must_keep_owner: bool) -> None:
    wanted, found = old.stat(), new.stat()
    if (wanted.st_uid, wanted.st_gid) != (found.st_uid, found.st_gid):
        try:
            os.chown(new, wanted.st_uid, wanted.st_gid)
        except OSError as error:
            if must_keep_owner:
                raise PermissionError from error
    if hasattr(os, "listxattr"):  # on Linux, access control lists are among these attributes
        with suppress(OSError):
            for name in os.listxattr(old):
                os.setxattr(new, name, os.getxattr(old, name))
    new.chmod(stat.S_IMODE(wanted.st_mode))


def _overwrite(path: Path, content: bytes) -> None:
    """Writes in place. The file grows first, so a full disk is noticed before old bytes change."""
    old = path.read_bytes()
    with path.open("r+b", buffering=0) as file:

        def write(data: bytes, position: int) -> None:
            file.seek(position)
            while data:
                data = data[file.write(data) :]

        try:
            write(content[len(old) :], len(old))
            os.fsync(file.fileno())
            write(content[: len(old)], 0)
            file.truncate(len(content))
        except BaseException:
            file.truncate(len(old))
            write(old, 0)
            raise
