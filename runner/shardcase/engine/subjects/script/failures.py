"""What an exception that leaves the user's code means: their own, or a limit of ours."""

import traceback

from shardcase.engine.errors import code_folders
from shardcase.protocol.code_jobs import Raised


def raised(error: BaseException, rank: int) -> Raised:
    """The exception with its traceback, as Python prints it, but without shardcase's frames."""
    owner = code_folders().owner
    report = traceback.TracebackException.from_exception(error)
    frames = list(report.stack)
    first = next((i for i, it in enumerate(frames) if owner(it.filename) == "imported"), 0)
    report.stack[:] = [frame for frame in frames[first:] if owner(frame.filename) != "shardcase"]
    own = [f"{it.filename}:{it.lineno}" for it in frames if owner(it.filename) == "imported"]
    if isinstance(error, SyntaxError) and error.filename:
        own.append(f"{error.filename}:{error.lineno}")
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    return Raised(text, tuple("".join(report.format()).splitlines()), own[-1] if own else "", rank)
