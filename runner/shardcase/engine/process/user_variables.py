"""The user's environment variables in a worker: the user's code reads them, and MindSpore does not.

They arrive under other names, and never enter the real environment of the process, which is all
that MindSpore's native code can read. In Python, `os.environ` shows them to every caller but
MindSpore and shardcase. A variable that the user's code sets is part of the case, so all see it.
"""

import os
import re
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any

from shardcase.protocol.control import USER_VARIABLE_PREFIX

_COMPILER_PACKAGES = ("mindspore", "shardcase")
# These modules read a variable only because their caller asked for it.
_ACCESSORS = ("os", "collections.abc", __name__)
# These start a program with the real environment. The last two depend on the Python version.
_STARTERS = (
    ("os", "system"),
    ("os", "execv"),
    ("_posixsubprocess", "fork_exec"),
    (subprocess.__name__, "_fork_exec"),
)
# Shows that a dict is a copy of the environment: every worker has it, and no code needs to set it.
_IN_EVERY_COPY = b"PYTHONIOENCODING"

_inherited: dict[bytes, bytes] = {}
_hidden: dict[bytes, bytes] = {}
"""The inherited variables that have not been set or removed since."""
asked_for: set[bytes] = set()
"""The names that have been looked up, whether or not there is such a variable."""


def set_aside() -> None:
    """Takes the user's variables out of the environment. Call it before MindSpore's import."""
    prefix = USER_VARIABLE_PREFIX.encode()
    for name in [name for name in os.environb if name.startswith(prefix)]:
        _inherited[name.removeprefix(prefix)] = os.environb.pop(name)


@cache
def show_to_user_code() -> None:
    """Lets the user's code read its variables until the worker ends. Call it before that runs."""
    _hidden.update(_inherited)
    os.environ.__class__ = os.environb.__class__ = _Environment
    for module, name in _STARTERS:
        if start := getattr(sys.modules[module], name, None):
            setattr(sys.modules[module], name, _with_hidden_variables(start))


def were_listed() -> bool:
    """Whether the user's code has gone through the names of all variables."""
    return _Environment.was_listed


class _Environment(os._Environ):  # type: ignore[type-arg]
    """An `os.environ` that shows more to the user's code. Writing changes the real environment."""

    _data: dict[bytes, bytes]
    was_listed = False

    def __getitem__(self, key: Any) -> Any:
        name = self.encodekey(key)
        asked_for.add(name)
        if name in _hidden and _caller_may_read(name):
            return self.decodevalue(_hidden[name])
        return super().__getitem__(key)

    def __iter__(self) -> Iterator[Any]:
        return map(self.decodekey, self._names())

    def __len__(self) -> int:
        return len(self._names())

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, value)
        _hidden.pop(self.encodekey(key), None)

    def __delitem__(self, key: Any) -> None:
        name = self.encodekey(key)
        if _hidden.pop(name, None) is None or name in self._data:
            super().__delitem__(key)

    def pop(self, key: Any, *default: Any) -> Any:
        try:
            return super().pop(key, *default)
        finally:  # remove it even if it is hidden from the caller
            _hidden.pop(self.encodekey(key), None)

    def setdefault(self, key: Any, value: Any) -> Any:  # type: ignore[override]
        """MindSpore gets the default, just as if the user's shell had no such variable."""
        if self.encodekey(key) not in self._data:
            super().__setitem__(key, value)
        return self[key]

    def update(self, other: Any = (), /, **more: Any) -> None:
        """When `mock.patch.dict` restores the whole environment, hidden variables stay hidden."""
        given = dict(other, **more)
        is_copy = _IN_EVERY_COPY in map(self.encodekey, given)
        for key, value in given.items():
            name = self.encodekey(key)
            if is_copy and _inherited.get(name) == self.encodevalue(value):
                _hidden[name] = _inherited[name]
            else:
                self[key] = value

    def _names(self) -> list[bytes]:
        if visible := dict.fromkeys(filter(_caller_may_read, _hidden)):
            _Environment.was_listed = True
        return list(self._data | visible)


def _caller_may_read(name: bytes) -> bool:
    stack = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    callers = (frame for frame in stack if frame.f_globals.get("__name__") not in _ACCESSORS)
    if (caller := next(callers, None)) is None:
        return True
    is_compiler = str(caller.f_globals.get("__name__")).partition(".")[0] in _COMPILER_PACKAGES
    if not is_compiler and caller.f_code.co_filename != "<string>":
        return True
    # The compiler is running a graph's Python code, and the stack does not show who wrote it.
    if any(frame.f_code.co_name == "eval_script" for frame in callers):
        return not _named_by_mindspore(name)
    return not is_compiler


@cache
def _named_by_mindspore(name: bytes) -> bool:
    return any(
        re.search(b"[\"']%s[\"']" % re.escape(name), Path(file).read_bytes())
        for module_name, module in list(sys.modules.items())
        if module_name.startswith("mindspore.") and vars(module).get("os") is os
        if (file := module.__file__)
    )


def _with_hidden_variables(start: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(start)
    def start_with_them(*args: Any, **kwargs: Any) -> Any:
        hidden = dict(_hidden)
        for name, value in hidden.items():
            os.putenv(name, value)
        try:
            return start(*args, **kwargs)
        finally:
            for name in hidden:
                os.unsetenv(name)
                with suppress(KeyError):
                    os.putenv(name, os.environb._data[name])  # type: ignore[attr-defined]

    return start_with_them
