"""The answers that only eager ranks give."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from shardcase.codec import Message
from shardcase.protocol.answers import Answer
from shardcase.protocol.code_jobs import Raised
from shardcase.words import ranks_in_words


@dataclass(frozen=True)
class StoppedRanks(Message):
    """Ranks that stand at the same collective. Lines are `file:number` with an absolute path."""

    ranks: tuple[int, ...]
    op: str
    brings: str
    """What they bring to it, such as `float32 [4, 8], op sum`."""
    group: tuple[int, ...]
    line: str
    waits_at: str = ""
    """Where they wait for it, if that is not the line that has started it."""
    waits_for: tuple[int, ...] = ()


@dataclass(frozen=True)
class Stuck(Answer):
    """The ranks can't finish."""

    cause: Literal["deadlock", "disagreement"]
    standings: tuple[StoppedRanks, ...]
    finished: tuple[int, ...] = ()
    """The ranks that are waited for, but have reached the end of their code."""


@dataclass(frozen=True)
class NotRunnable(Answer):
    """The code may be right, but eager ranks can't run it."""

    reason: str
    fix: str = ""
    line: str = ""
    """The user's line, as `file:number` with an absolute path."""


@dataclass(frozen=True)
class WrongReturn(Answer):
    """The script's function does not return what the case's layers ask for."""

    reason: str
    fix: str = ""


@dataclass(frozen=True)
class RankRaised(Answer):
    """The exception of the lowest rank that has raised one."""

    raised: Raised
    others: tuple[int, ...] = ()
    """The other ranks that have failed too."""


EagerFault: TypeAlias = Stuck | NotRunnable | WrongReturn | RankRaised

_CAUSES = {
    "deadlock": (
        "the ranks wait for each other forever",
        "see that all ranks of a group call its collectives in the same order, and that each send "
        "has its receive",
    ),
    "disagreement": (
        "the ranks disagree on what a collective exchanges",
        "give all ranks of the group the same collective, shape, type and settings",
    ),
}


def describe_stuck(
    stuck: Stuck, name_file: Callable[[str], str]
) -> tuple[str, tuple[str, ...], str]:
    """The message, a line for each group of ranks, and what to do. Cases and pytest show it."""

    def place(line: str) -> str:
        file, _, number = line.rpartition(":")
        return f"{name_file(file)}:{number}"

    details = []
    for standing in stuck.standings:
        text = f"{ranks_in_words(standing.ranks)}: "
        text += f"{place(standing.line)}, " if standing.line else ""
        text += f"at {standing.op}" + (f" with {standing.brings}" if standing.brings else "")
        if standing.group:
            text += f", in the group of {ranks_in_words(standing.group)}"
        if standing.waits_for:
            where = f" at {place(standing.waits_at)}" if standing.waits_at else ""
            text += f", waiting{where} for {ranks_in_words(standing.waits_for)}"
        details.append(text)
    if stuck.finished:
        details.append(f"{ranks_in_words(stuck.finished)}: at the end of the code")
    message, fix = _CAUSES[stuck.cause]
    return message, tuple(details), fix
