"""Whether the virtual devices can work here. Checked before MindSpore is imported."""

import platform
import re
import sys
from importlib import metadata

OLDEST, NEWEST = (2, 7), (2, 10)
INSTALL = "pip install 'mindspore>=2.7,<2.11' 'numpy<2'"


class UnsupportedError(Exception):
    """MindSpore can't be used here. The text says why, and what to install."""


def check_platform(system: str, machine: str) -> None:
    if (system, machine) != ("Linux", "x86_64"):
        raise UnsupportedError(
            f"the virtual devices need Linux on x86-64, and this is {system} on {machine}. "
            "Use WSL 2, or a linux/amd64 container; `check` and `list` work anywhere."
        )


def check_release(version: str) -> None:
    """A release that we have not seen may lay out its C++ classes differently, and segfault."""
    numbers = re.match(r"(\d+)\.(\d+)", version)
    if not numbers or not OLDEST <= (int(numbers[1]), int(numbers[2])) <= NEWEST:
        raise UnsupportedError(
            f"MindSpore {version} is not supported; 2.7 to 2.10 are. Run: {INSTALL}"
        )


def check_installation() -> None:
    check_platform(platform.system(), platform.machine())
    try:
        check_release(metadata.version("mindspore"))
    except metadata.PackageNotFoundError:
        raise UnsupportedError(
            f"MindSpore is not installed for {sys.executable}. Run: {INSTALL}"
        ) from None
