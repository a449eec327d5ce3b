"""Separates three kinds of error: MindSpore's refusals, mistakes in the case, and our own bugs."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from shardcase.problem import Finding
from shardcase.protocol.answers import Answer, Owner, Refusal
from shardcase.protocol.crash_owner import CodeFolders

# Its functions take the place of MindSpore's own, and only pass their calls on.
_WRAPPERS = str(Path(__file__).parent / "virtual/patches/speed.py")
# These functions call the compiler, whose exceptions have no Python frame of their own.
_COMPILER_CALLS = ("compile_on_devices", "compile_step_natively")


class Refused(Exception):
    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal.exception)
        self.refusal = refusal


class Answered(Exception):
    """Ends a job with this answer, which is neither a plan nor a refusal."""

    def __init__(self, answer: Answer) -> None:
        super().__init__(answer)
        self.answer = answer


class ProgramError(Exception):
    def __init__(self, *findings: Finding) -> None:
        super().__init__("; ".join(finding.message for finding in findings))
        self.findings = findings


class NoFinalGraph(Exception):
    """The program compiled, but MindSpore can't export the graph. This is not a refusal."""


class BadDump(Exception):
    """A dump that the plan is read from is missing, cut short, or in a form that we don't know."""


@contextmanager
def refusals(rank: int = 0, layer: str | None = None) -> Iterator[None]:
    """Turn what MindSpore raises into Refused. Anything else must never satisfy `error`."""
    try:
        yield
    except Exception as error:
        if out_of_memory(error) or owner_of(error) == "shardcase":
            raise
        raise Refused(Refusal(f"{type(error).__name__}: {error}", (), rank, layer)) from error


@cache
def code_folders() -> CodeFolders:
    return CodeFolders.of_this_process()


def owner_of(error: BaseException) -> Owner | None:
    """Whose code raised it. What numpy or Python's own modules raise counts as their caller's."""
    codes = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
    *callers, last = (
        code_folders().mindspore if code.co_name in _COMPILER_CALLS else code.co_filename
        for code in codes
    )
    files = [last, *(file for file in reversed(callers) if file != _WRAPPERS)]
    return next(filter(None, map(code_folders().owner, files)), None)


def out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or "std::bad_alloc" in str(error)
