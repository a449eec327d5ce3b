"""The command line.

This module imports almost nothing, so that Ctrl-C is handled from the first moment.
"""

from enum import IntEnum


class Status(IntEnum):
    GOOD = 0
    NOT_GOOD = 1
    USAGE = 2
    NO_MINDSPORE = 3
    INTERRUPTED = 130


def main() -> None:
    try:
        from shardcase.cli.process import run_command_line

        status = run_command_line()
    except KeyboardInterrupt:
        status = Status.INTERRUPTED
    raise SystemExit(status)


def __getattr__(name: str) -> object:
    if name != "commands":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from shardcase.cli.group import commands

    return commands
