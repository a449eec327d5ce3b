"""The Python that workers run under: what it has installed, and how it is started."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from shardcase.engine.installation import Installation, code_files, describe
from shardcase.engine.support import UnsupportedError

_PACKAGE = Path(__file__).parents[1]
_PROBE_SECONDS = 60

# With these MindSpore dumps files, compiles differently or logs elsewhere. A verdict must follow
# from the case alone.
_DROPPED_PREFIXES = ("MS_", "MINDSPORE_", "GLOG_", "VLOG_", "RANK_", "HCCL_", "COMPILE_", "DUMP_")
_DROPPED = {"DEVICE_ID", "DEVICE_NUM", "DEVICE_TARGET", "PARA_GROUP_FILE", "GROUP_INFO_FILE"}
_DROPPED |= {"PYTHONINSPECT", "PYTHONOPTIMIZE", "PYTHONWARNINGS"}
_SET = {
    "GLOG_v": "2",  # the reason for a refusal may be a warning
    "PYTHONHASHSEED": "0",
    "PYTHONIOENCODING": "utf-8:backslashreplace",
    "PYTHONUNBUFFERED": "1",  # what is printed just before a crash matters most
    # Each worker has one core, and threads do not survive a fork.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
# A compile is mostly small allocations and the pointers between them. Longer free lists and huge
# pages save a tenth of its time. A C library that lacks one of these ignores it.
_MALLOC = ("tcache_count=2048", "mxfast=0", "hugetlb=1", f"top_pad={32 << 20}")


def command(executable: str, module: str, *args: str) -> list[str]:
    return [executable, str(_PACKAGE / "engine" / "bootstrap.py"), module, *args]


def environment() -> dict[str, str]:
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_DROPPED_PREFIXES) and name not in _DROPPED
    }
    return {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{item}" for item in _MALLOC)} | kept | _SET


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
            env=environment(),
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
