"""Starts a script as Python would: its command line, its variables, its folder and its name."""

import inspect
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import Any

from shardcase.engine.errors import ProgramError
from shardcase.engine.process.reads import unrecorded
from shardcase.engine.subjects.script.folder_view import FolderView
from shardcase.problem import Finding
from shardcase.program.user_code import Script
from shardcase.words import counted, did_you_mean


def run_script(script: Script, *arguments: Any) -> Any:
    """Runs the file, and then calls its `function`, if it has one, with these arguments."""
    view = view_of(script.folder, script.file)
    file = view.path(Path(script.file))
    os.environ.update(script.env)
    sys.argv = [str(file), *script.args]
    sys.path.insert(0, str(file.parent))
    with _working_in(view.path(Path(script.folder))):
        if script.function is None:
            _load(file, "__main__")
            return None
        function = _function(_imported(file), script.function)
        _check_call(function, script.function, arguments)
        return function(*arguments)


@cache
def view_of(folder: str, file: str) -> FolderView:
    """Processes that are forked after this call share the view."""
    with unrecorded():
        return FolderView(Path(folder), Path(file).parent)


@contextmanager
def _working_in(folder: Path) -> Iterator[None]:
    before = Path.cwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


def _imported(file: Path) -> ModuleType:
    """A file inside a package is imported as a part of it, so that its relative imports work."""
    packages = list(takewhile(lambda folder: (folder / "__init__.py").is_file(), file.parents))
    if not packages:
        return _load(file, file.stem)
    sys.path.insert(1, str(packages[-1].parent))
    return import_module(".".join([*(folder.name for folder in reversed(packages)), file.stem]))


def _load(file: Path, name: str) -> ModuleType:
    """The module stays in `sys.modules`, where the compiler looks up a function's globals."""
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file)
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module


def _function(module: ModuleType, name: str) -> Any:
    if callable(found := getattr(module, name, None)):
        return found
    own = [
        key
        for key, value in vars(module).items()
        if callable(value) and getattr(value, "__module__", None) == module.__name__
    ]
    message = f"{Path(module.__file__ or '').name} has no function `{name}`"
    raise ProgramError(Finding(message, keys=("script", "function"), fix=did_you_mean(name, own)))


def _check_call(function: Any, name: str, arguments: tuple[Any, ...]) -> None:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError as error:
        message = f"`{name}` can't be called with {counted(len(arguments), 'argument')}: {error}"
        raise ProgramError(Finding(message, keys=("script", "function"))) from None
    except ValueError:  # it has no signature
        pass
