"""What an exception that leaves the user's code means: a refusal, a limit of ours, or their own."""

import linecache
import os
import re
import sys
import traceback
from contextlib import suppress
from pathlib import Path

from shardcase.engine.errors import (
    Answered,
    ProgramError,
    Refused,
    code_folders,
    limit_of_the_devices,
    out_of_memory,
)
from shardcase.engine.plan.blame import refused_calls
from shardcase.engine.plan.code_lines import is_users, original
from shardcase.protocol.answers import Refusal
from shardcase.protocol.code_jobs import Raised

_MEANING = "_shardcase_meaning"
# MindSpore checks strategies, layouts and parallel settings here, before any compile.
_PARALLEL_CHECKS = ("mindspore/parallel/_auto_parallel_context.py", "mindspore/parallel/shard.py")
_RAISING_STATEMENT = re.compile(r"(?:^|:)\s*(?:raise|assert)\b")
_OF_MINDSPORE = re.compile(r"\[[A-Z]+\] \w+\(\d+[:,]")
_TAIL_BYTES, _TAIL_LINES = 8192, 3


def note_meaning(error: BaseException, meaning: Exception) -> None:
    """For an error that the code may catch: what it means if the code does not."""
    setattr(error, _MEANING, meaning)


def meaning_of(error: BaseException, rank: int) -> BaseException:
    """The exception that ends the job with the right answer."""
    if isinstance(error, ProgramError | Answered) or out_of_memory(error):
        return error
    if isinstance(known := getattr(error, _MEANING, None), Exception):
        return known
    if limit := limit_of_the_devices(error):
        return Answered(limit)
    own = raised(error, rank)
    if _is_refused_setting(error):
        return Refused(Refusal(f"{own.exception}\nat {own.line}", rank=rank))
    return Answered(own)


def raised(error: BaseException, rank: int) -> Raised:
    """The exception with its traceback, as Python prints it, but without shardcase's frames."""
    report = traceback.TracebackException.from_exception(error)
    frames = list(report.stack)
    own = [f"{frame.filename}:{frame.lineno}" for frame in frames if is_users(frame.filename)]
    if isinstance(error, SyntaxError) and error.filename:
        own.append(f"{error.filename}:{error.lineno}")
    _drop_our_frames(report)
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    printed = original("".join(report.format())).splitlines()
    if isinstance(error, SystemExit) and (reason := _last_output()):
        printed = ["Its last output:", *(f"  {original(line)}" for line in reason), *printed]
    return Raised(original(text), tuple(printed), original(own[-1]) if own else "", rank)


def raised_in_graph(error: BaseException, rank: int) -> Raised | None:
    """The code's own exception in a graph, which the compiler raises for it. None for a refusal."""
    calls = refused_calls(str(error))
    if not (calls and is_users(calls[-1].file)):
        return None
    statement = linecache.getline(calls[-1].file, calls[-1].line)
    if not (isinstance(error, NameError | AttributeError) or _RAISING_STATEMENT.search(statement)):
        return None
    message = f"{type(error).__name__}: {error}".strip().split("\n")[0]
    places = (f"  {place}" for place in dict.fromkeys(map(str, calls)))
    return Raised(message, ("In the graph, outermost call first:", *places), str(calls[-1]), rank)


def _last_output() -> list[str]:
    """An exit status gives no reason. Code such as argparse prints that first, into the log."""
    with suppress(OSError, ValueError, AttributeError):  # the script may have closed these
        sys.stdout.flush()
        sys.stderr.flush()
        tail = os.pread(2, _TAIL_BYTES, max(os.fstat(2).st_size - _TAIL_BYTES, 0))
        lines = filter(str.strip, tail.decode(errors="replace").splitlines())
        return [line for line in lines if not _OF_MINDSPORE.match(line)][-_TAIL_LINES:]
    return []


def _drop_our_frames(report: traceback.TracebackException | None) -> None:
    while report:
        owner = code_folders().owner
        report.stack[:] = [frame for frame in report.stack if owner(frame.filename) != "shardcase"]
        report = report.__cause__ or report.__context__


def _is_refused_setting(error: BaseException) -> bool:
    """Whether MindSpore raised it for a strategy or a parallel setting, as it does for a case."""
    frames = traceback.extract_tb(error.__traceback__)
    last_own = max((i for i, frame in enumerate(frames) if is_users(frame.filename)), default=-1)
    return last_own >= 0 and any(
        frame.name == "shard" or Path(frame.filename).as_posix().endswith(_PARALLEL_CHECKS)
        for frame in frames[last_own + 1 :]
    )
