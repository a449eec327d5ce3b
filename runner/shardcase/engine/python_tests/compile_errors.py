"""Attaches the compiler's log to its exception, because the reason is usually in the log."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from shardcase.engine.errors import limit_of_the_devices
from shardcase.protocol.answers import Refusal

_ATTRIBUTE = "_shardcase_refusal"
_STDERR = 2


@contextmanager
def keeping_the_log() -> Iterator[None]:
    """The log is read back from the file that pytest captures into. With `-s` there is none."""
    __tracebackhide__ = True
    start = os.fstat(_STDERR).st_size
    try:
        yield
    except Exception as error:
        if limit_of_the_devices(error):
            raise
        log = b""
        with suppress(OSError, ValueError):
            log = os.pread(_STDERR, os.fstat(_STDERR).st_size - start, start)
        lines = tuple(log.decode(errors="replace").splitlines())
        setattr(error, _ATTRIBUTE, Refusal(f"{type(error).__name__}: {error}", lines, 0))
        raise


def refusal_behind(error: BaseException | None) -> Refusal | None:
    """The refusal that caused this error, directly or not, as with `pytest.raises(match=)`."""
    seen = []
    while error is not None and error not in seen:
        if refusal := getattr(error, _ATTRIBUTE, None):
            assert isinstance(refusal, Refusal)
            return refusal
        seen.append(error)
        error = error.__cause__ or error.__context__
    return None
