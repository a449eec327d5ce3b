"""The Python that workers run under: what it has installed, and how it is started."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from shardcase.engine.process.installation import Installation, code_files, describe
from shardcase.engine.virtual.support import UnsupportedError
from shardcase.run import environment

_PACKAGE = Path(__file__).parents[1]
_PROBE_SECONDS = 60


def command(executable: str, module: str, *args: str) -> list[str]:
    return [executable, str(_PACKAGE / "engine/process/bootstrap.py"), module, *args]


def find_installation(python: str | os.PathLike[str] | None = None) -> Installation:
    """Raises UnsupportedError if that Python, by default ours, has no MindSpore that we can use."""
    if python is None:
        return describe()
    executable = shutil.which(Path(python, "bin", "python")) or shutil.which(python)
    if executable is None:
        raise UnsupportedError(
            f"there is no Python at {python}. Name the `python` of an environment that has "
            f"MindSpore, such as {sys.executable}"
        )
    try:
        probe = subprocess.run(
            command(os.fspath(executable), describe.__module__),
            env=environment.for_probe(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_PROBE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnsupportedError(f"can't start {python}: {error}") from None
    try:
        return Installation(**json.loads(probe.stdout.splitlines()[-1]))
    except (IndexError, TypeError, ValueError):
        lines = probe.stderr.strip().splitlines() or ["it does not answer as Python does"]
        raise UnsupportedError(f"can't use {python}: {lines[-1]}") from None


@cache
def hash_of_our_code() -> str:
    digest = hashlib.sha256()
    for file in code_files(str(_PACKAGE)):
        digest.update(os.fsencode(file.name) + Path(file).read_bytes())
    return digest.hexdigest()
