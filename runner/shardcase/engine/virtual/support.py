"""The MindSpore releases that the virtual devices support. This module does not import it."""

import re

OLDEST, NEWEST = (2, 7), (2, 10)
REQUIREMENT = f"mindspore>={OLDEST[0]}.{OLDEST[1]},<{NEWEST[0]}.{NEWEST[1] + 1}"
INSTALL = f"pip install '{REQUIREMENT}' 'numpy<2'"


class UnsupportedError(Exception):
    """MindSpore can't be used here. The text says why, and what to install."""


def check_release(version: str) -> None:
    """A release that we have not seen may lay out its C++ classes differently, and segfault."""
    numbers = re.match(r"(\d+)\.(\d+)", version)
    if not numbers or not OLDEST <= (int(numbers[1]), int(numbers[2])) <= NEWEST:
        supported = "{}.{} to {}.{}".format(*OLDEST, *NEWEST)
        raise UnsupportedError(
            f"MindSpore {version} is not supported; {supported} are. Run: {INSTALL}"
        )


def missing_from_build(what: object) -> UnsupportedError:
    return UnsupportedError(
        f"this MindSpore build lacks what the virtual devices need ({what}). "
        f"Install a released wheel: {INSTALL}"
    )
