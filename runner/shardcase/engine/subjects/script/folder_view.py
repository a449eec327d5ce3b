"""A private view of the user's files: a script reads them, and its writes are thrown away.

The view repeats the real paths below a folder of the worker, so that `../data` works in it too.
The case's folder is copied as far as that is cheap, and all else is a link. Python's own writes
never pass a link, because the link first becomes a copy.
"""

import os
import shutil
import sys
import tempfile
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from shardcase.engine.plan import code_lines

_MOST_ENTRIES = 2000
_SMALL_FILE, _MOST_BYTES = 1 << 20, 32 << 20
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
# Python's audit events that may write, with the positions of their paths.
_CHANGES_A_FILE = dict.fromkeys(("open", "os.chmod", "os.truncate", "os.utime"), (0,))
_WORKS_IN_A_FOLDER = dict.fromkeys(("os.chdir", "os.rmdir", "shutil.rmtree"), (0,))
_EVENTS = {
    **_CHANGES_A_FILE,
    **_WORKS_IN_A_FOLDER,
    "os.link": (1,),
    "os.mkdir": (0,),
    "os.remove": (0,),
    "os.rename": (0, 1),
    "os.symlink": (1,),
}


class FolderView:
    def __init__(self, *folders: Path) -> None:
        self._root = Path(tempfile.mkdtemp(prefix="files-")).resolve()
        self._busy = False
        self._entries, self._bytes = _MOST_ENTRIES, _MOST_BYTES
        self._link_entries(self._root, Path("/"))
        for folder in dict.fromkeys(folders):
            self._open_folders(self.path(folder))
            self._copy_cheap_part(self.path(folder))
        code_lines.copies.append(str(self._root))
        sys.addaudithook(self._before)

    def path(self, real: Path) -> Path:
        return self._root / real.relative_to("/")

    def _copy_cheap_part(self, top: Path) -> None:
        """MindSpore's C++ code writes files too, and so does code that has resolved a link."""
        waiting = deque([top])
        while waiting and self._entries > 0:
            for entry in sorted(waiting.popleft().iterdir()):
                self._entries -= 1
                with suppress(OSError):  # what can't be read stays a link
                    if self._entries < 0 or not entry.is_symlink() or entry.readlink().is_symlink():
                        continue
                    if entry.is_dir() and not _is_for_tools(entry.readlink(), self._root):
                        self._open_folders(entry)
                        waiting.append(entry)
                    elif entry.is_file() and entry.stat().st_size <= min(_SMALL_FILE, self._bytes):
                        self._bytes -= entry.stat().st_size
                        _copy(entry, with_data=True)

    def _open_folders(self, folder: Path) -> None:
        """Turns each link on the way to a folder into a real folder of links."""
        here = self._root
        for part in folder.relative_to(self._root).parts:
            here /= part
            if here.is_symlink() and here.is_dir():
                real = here.resolve()
                here.unlink()
                here.mkdir()
                self._link_entries(here, real)

    def _link_entries(self, copy: Path, real: Path) -> None:
        with suppress(PermissionError):
            for entry in real.iterdir():
                (copy / entry.name).symlink_to(entry)

    def _before(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._busy or event not in _EVENTS or (event == "open" and not arguments[2] & _WRITING):
            return
        self._busy = True
        try:
            for position in _EVENTS[event]:
                self._make_private(event, arguments[position], arguments)
        finally:
            self._busy = False

    def _make_private(self, event: str, name: Any, arguments: tuple[Any, ...]) -> None:
        if not isinstance(name, str | bytes | os.PathLike):
            return
        parts = Path(os.fsdecode(name)).absolute().parts
        for end in (index for index, part in enumerate(parts) if part == ".."):
            before = Path(os.path.normpath(Path(*parts[:end])))
            if before.is_relative_to(self._root):  # from a link, `..` would leave the view
                self._open_folders(before)
        path = Path(os.path.abspath(os.fsdecode(name)))  # noqa: PTH100 - links must stay
        if not path.is_relative_to(self._root) or path == self._root:
            return
        self._open_folders(path if event in _WORKS_IN_A_FOLDER else path.parent)
        if event in _CHANGES_A_FILE and path.is_symlink() and path.is_file():
            _copy(path, with_data=not (event == "open" and arguments[2] & os.O_TRUNC))


def _is_for_tools(folder: Path, view: Path) -> bool:
    """Such as `.git`, a Python environment, or the folder that has the view itself."""
    hidden = folder.name.startswith((".", "__pycache__"))
    return hidden or (folder / "pyvenv.cfg").exists() or view.is_relative_to(folder)


def _copy(link: Path, with_data: bool) -> None:
    real = link.resolve()
    if with_data:
        shutil.copy2(real, copy := link.with_name(f".{link.name}.copy"))
        copy.replace(link)
    else:
        link.unlink()
        link.touch()
