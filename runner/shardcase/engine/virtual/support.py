"""The MindSpore releases that the virtual devices support. This module does not import it."""

import re

OLDEST, NEWEST = (2, 7), (2, 10)
"""The first and the last release that we have run."""
TRIED = "{}.{} to {}.{}".format(*OLDEST, *NEWEST)
REQUIREMENT = f"mindspore>={OLDEST[0]}.{OLDEST[1]},<{NEWEST[0]}.{NEWEST[1] + 1}"
INSTALL = f"pip install '{REQUIREMENT}' 'numpy<2'"


class UnsupportedError(Exception):
    """MindSpore can't be used here. The text says why, and what to install."""


def check_release(version: str) -> None:
    if _release(version) < OLDEST:
        raise UnsupportedError(f"MindSpore {version} is not supported; {TRIED} are. Run: {INSTALL}")


def is_untried(version: str) -> bool:
    """A newer release may lay out its C++ classes differently, so it must pass a proof first."""
    return _release(version) > NEWEST


def _release(version: str) -> tuple[int, int]:
    numbers = re.match(r"(\d+)\.(\d+)", version)
    return (int(numbers[1]), int(numbers[2])) if numbers else (0, 0)


def missing_from_build(what: object) -> UnsupportedError:
    return UnsupportedError(
        f"this MindSpore build lacks what the virtual devices need ({what}). "
        f"Install a released wheel: {INSTALL}"
    )
