"""The environment variables of workers. A verdict must follow from the case alone.

MindSpore reads hundreds of variables, with no common prefix, so it gets only those that are listed
here. The others are for the user's own code: see engine/process/user_variables.py.
"""

import hashlib
import os
from pathlib import Path

from shardcase.protocol.control import NO_SPEED_PATCHES, USER_VARIABLE_PREFIX

# Python may need these to start, to find its packages and libraries, and to read file names.
_PASSED_ON = (
    "GLIBC_TUNABLES",
    "HOME",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONHOME",
    "PYTHONNOUSERSITE",
    "PYTHONPATH",
    "PYTHONPLATLIBDIR",
    "PYTHONPYCACHEPREFIX",
    "PYTHONUSERBASE",
    "PYTHONUTF8",
)
# The user's code gets these values too.
_FIXED = {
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
_DEFAULTS = {
    "GLIBC_TUNABLES": ":".join(f"glibc.malloc.{item}" for item in _MALLOC),
    "PATH": os.defpath,
}
# MindSpore loads its Ascend plugin, which opens the cards, wherever the loader finds CANN. The
# loader looks in LD_LIBRARY_PATH before the system's folders, and gives up at the first file of the
# right name. So a folder of files that are no libraries hides CANN, wherever it is installed.
_CANN_BLOCKERS = Path(__file__).parents[1] / "engine" / "virtual" / "cann_blockers"


def for_parent() -> dict[str, str]:
    shared = _passed_on() | _FIXED
    folders = (str(_CANN_BLOCKERS), shared.get("LD_LIBRARY_PATH"))
    shared["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    renamed = {
        USER_VARIABLE_PREFIX + name: value
        for name, value in os.environ.items()
        if name not in shared and name != "TMPDIR"  # each worker has a folder of its own
    }
    return _DEFAULTS | shared | renamed


def for_probe() -> dict[str, str]:
    """For `--python`, which may be a script that needs any variable to choose the real Python.

    The probe does not import MindSpore, but it must find the packages that the parent will find.
    """
    others = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    return others | _passed_on() | _FIXED


def fingerprint() -> str:
    """A hash of the variables that this process passes on to MindSpore. It is in the cache key."""
    return hashlib.sha256(ascii(_passed_on()).encode()).hexdigest()


def _passed_on() -> dict[str, str]:
    names = (*_PASSED_ON, NO_SPEED_PATCHES)
    return {name: os.environ[name] for name in names if name in os.environ}
