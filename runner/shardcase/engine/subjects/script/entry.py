"""Starts a script as Python would: its command line, its variables, its folder and its name."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from shardcase.engine.errors import ProgramError
from shardcase.problem import Finding
from shardcase.program.user_code import Script
from shardcase.words import did_you_mean


def run_script(script: Script, *arguments: Any) -> Any:
    """Runs the file, and then calls its `function`, if it has one, with these arguments."""
    file = Path(script.file)
    os.environ.update(script.env)
    sys.argv = [str(file), *script.args]
    sys.path.insert(0, str(file.parent))
    with _working_in(script.folder):
        module = _load(file, file.stem if script.function else "__main__")
        return _function(module, script.function)(*arguments) if script.function else None


@contextmanager
def _working_in(folder: str) -> Iterator[None]:
    before = Path.cwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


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
    message = f"{module.__name__}.py has no function `{name}`"
    raise ProgramError(Finding(message, keys=("script", "function"), fix=did_you_mean(name, own)))
