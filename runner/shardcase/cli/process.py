"""What surrounds every command: signals, the standard streams, and the exit status."""

import gc
import io
import os
import signal
import sys
from contextlib import suppress
from typing import Any

from shardcase.cli import Status

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def run_command_line() -> int | str | None:
    """Returns the exit status."""
    gc.set_threshold(100_000)  # at the default of 700, a tenth of a short run goes into collections
    interruption = _Interruption()
    output = _watch("stdout")
    _watch("stderr")
    status: int | str | None = Status.GOOD
    try:
        from shardcase.cli.group import commands

        commands(prog_name="shardcase")
    except SystemExit as ending:
        status = ending.code
    except BaseException:
        # A library that is interrupted while it loads may raise any error of its own.
        if not interruption.happened:
            raise
        print("Interrupted.", file=sys.stderr)
    finally:
        interruption.close()
        gc.freeze()  # skips the last garbage collection, since the process is about to end
    if interruption.happened:
        return Status.INTERRUPTED
    if output:
        sys.stdout.flush()
        if output.failed and status in (None, Status.GOOD, Status.NOT_GOOD):
            return Status.USAGE
    return status


class _Interruption:
    """Turns Ctrl-C and SIGTERM into KeyboardInterrupt, and remembers that one came."""

    def __init__(self) -> None:
        self.happened = False
        self._numbers = [n for n in _SIGNALS if signal.getsignal(n) is not signal.SIG_IGN]
        for number in self._numbers:
            signal.signal(number, self._raise)
        sys.unraisablehook = self._raise_again

    def close(self) -> None:
        """While Python shuts down, nothing could catch an exception."""
        for number in self._numbers:
            signal.signal(number, signal.SIG_DFL)

    def _raise(self, *_: object) -> None:
        self.happened = True
        raise KeyboardInterrupt

    def _raise_again(self, unraisable: Any) -> None:
        """Sends the signal again if it came during a finalizer, where Python drops exceptions."""
        if not isinstance(unraisable.exc_value, KeyboardInterrupt):
            sys.__unraisablehook__(unraisable)
            return
        import threading

        threading.Timer(0.01, os.kill, (os.getpid(), self._numbers[0])).start()


class _Stream(io.FileIO):
    """A standard stream that reports its first failure, and then drops what it is given.

    The command goes on, since its files are still wanted.
    """

    failed = False

    def write(self, data: Any, /) -> int:
        if not self.failed:
            try:
                return super().write(data)
            except BrokenPipeError:  # not an error: the reader, such as `head`, has seen enough
                pass
            except OSError as error:
                self.failed = True
                if self.fileno() == 1:
                    with suppress(OSError):
                        message = f"Error: can't write to standard output: {error.strerror}."
                        print(message, file=sys.stderr)
        return len(data)


def _watch(name: str) -> _Stream | None:
    old = getattr(sys, name)
    try:
        stream = _Stream(old.fileno(), "w", closefd=False)
    except (AttributeError, OSError):  # it is closed, or it is not a file
        return None
    buffer = io.BufferedWriter(stream)
    # `backslashreplace`, because a name may not fit the terminal's encoding.
    new = io.TextIOWrapper(buffer, old.encoding, "backslashreplace", line_buffering=True)
    setattr(sys, name, new)
    return stream
