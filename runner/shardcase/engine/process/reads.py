"""Records what the user's code reads, for the cache's key and for `--watch`.

An audit hook sees the files that Python opens. What native code opens by itself is not seen.
"""

import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from shardcase.engine.errors import code_folders
from shardcase.engine.process import user_variables
from shardcase.protocol.notes import Reads

_OF_THE_MACHINE = ("/proc/", "/sys/", "/dev/")
_IMPORT_SYSTEM = "importlib._bootstrap_external"
# These have no audit event. `os.path.exists` and `pathlib` call them.
_LOOKUPS = ("stat", "lstat", "access")
_STARTS_OF_PROGRAMS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn")
# These start programs such as `lscpu`, to ask about the machine. That does not change a plan.
_ASKING_PACKAGES = ("mindformers", "mindspore", "numpy", "platform", "ctypes")
_access = os.access


_pauses: list[object] = []


@contextmanager
def unrecorded() -> Iterator[None]:
    """For what shardcase reads for itself, such as to copy a folder."""
    _pauses.append(None)
    try:
        yield
    finally:
        _pauses.pop()


class ReadRecorder:
    """It records from its creation on. A hook can't be removed, so the worker is not reused."""

    def __init__(self) -> None:
        self._existed: dict[str, bool] = {}
        self._written: set[str] = set()
        self._listed: set[str] = set()
        self._searched: set[str] = set()
        self._complete = True
        self._modules = set(sys.modules)
        self._scratch = os.path.dirname(tempfile.gettempdir())  # noqa: PTH120
        self._handlers: dict[str, Callable[..., None]] = {
            "open": self._on_open,
            "os.listdir": self._on_listing,
            "os.scandir": self._on_listing,
            "socket.connect": self._on_unseen_read,
            **dict.fromkeys(_STARTS_OF_PROGRAMS, self._on_start_of_program),
        }
        for name in _LOOKUPS:
            setattr(os, name, self._recording(getattr(os, name)))
        handler_of = self._handlers.get

        def on_event(event: str, arguments: tuple[Any, ...]) -> None:
            if (handler := handler_of(event)) and not _pauses:
                handler(*arguments)

        sys.addaudithook(on_event)

    def finish(self) -> Reads:
        self._handlers.clear()
        existed = self._existed.copy()
        modules = [
            module for name, module in sys.modules.copy().items() if name not in self._modules
        ]
        # Not `getattr`: on a lazy module, that may import more.
        sources = [getattr(module, "__dict__", {}).get("__file__") for module in modules]
        opened = [path for path in existed if "/__pycache__/" not in path]
        files = self._of_the_user([*opened, *(file for file in sources if isinstance(file, str))])
        rewritten = self._written.intersection(files)
        steady = all(existed[file] == _access(file, os.F_OK) for file in files if file in existed)
        return Reads(
            tuple(file for file in files if file not in rewritten),
            self._of_the_user(self._listed),
            self._of_the_user([*self._searched, *map(str, sys.path)]),
            tuple(sorted(map(os.fsdecode, user_variables.asked_for))),
            user_variables.were_listed(),
            self._complete and steady and not rewritten,
        )

    def _recording(self, lookup: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(lookup)
        def look_up(path: Any, *args: Any, **kwargs: Any) -> Any:
            if self._handlers and not _pauses:
                self._note(path)
            return lookup(path, *args, **kwargs)

        for supported in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
            if lookup in supported:
                supported.add(look_up)
        return look_up

    def _note(self, path: Any) -> None:
        if (name := _absolute(path)) and name not in self._existed and name not in self._written:
            self._existed[name] = _access(name, os.F_OK)

    def _on_open(self, path: Any, _mode: str | None, flags: int) -> None:
        if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
            self._written.add(_absolute(path))
        else:
            self._note(path)

    def _on_listing(self, path: Any) -> None:
        by_import = _IMPORT_SYSTEM in sys._getframe(2).f_code.co_filename
        (self._searched if by_import else self._listed).add(_absolute(path or "."))

    def _on_start_of_program(self, *_: object) -> None:
        frames = traceback.walk_stack(sys._getframe(2))
        packages = (str(frame.f_globals.get("__name__")).partition(".")[0] for frame, _ in frames)
        starter = next((p for p in packages if p not in ("subprocess", "os", "shardcase")), "")
        if starter not in _ASKING_PACKAGES:
            self._on_unseen_read()

    def _on_unseen_read(self, *_: object) -> None:
        self._complete = False

    def _of_the_user(self, paths: Iterable[str]) -> tuple[str, ...]:
        """Without the paths that the cache's key covers anyway, and those that we made."""
        from shardcase.engine.plan.code_lines import original  # it needs MindSpore

        folders, found = code_folders(), set()
        for path in filter(None, map(_absolute, paths)):
            if f"{path}/".startswith(f"{self._scratch}/"):
                path = os.path.realpath(path) if original(path) == path else original(path)
            is_passing = f"{path}/".startswith((f"{self._scratch}/", *_OF_THE_MACHINE))
            if not is_passing and folders.owner(path) == "imported":
                found.add(path)
        return tuple(sorted(found))


def _absolute(path: Any) -> str:
    """Empty for a file descriptor, and for what is no path."""
    try:
        name = os.fsdecode(path)
        if "\0" in name:
            return ""
        return name if name.startswith("/") else os.path.join(os.getcwd(), name)  # noqa: PTH109, PTH118
    except (TypeError, OSError):
        return ""
