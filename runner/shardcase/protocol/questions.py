"""What a job asks about a compile beyond its plan, and the answers.

A graph may have hundreds of thousands of nodes. So the worker searches it, and only counts and a
few examples come back. A job without questions reads nothing more than the plan.
"""

from dataclasses import dataclass, field, fields
from typing import Any

from shardcase.codec import Message
from shardcase.protocol.patterns import LogSearch, NodeSearch
from shardcase.protocol.plan import Plan


@dataclass(frozen=True)
class Questions(Message):
    nodes: tuple[NodeSearch, ...] = ()
    log: tuple[LogSearch, ...] = ()
    collective_attrs: tuple[tuple[str | None, str], ...] = ()
    """The attributes to read from the collectives, each with the kind that it is asked of."""
    layouts: tuple[str, ...] = ()
    """The paths, with wildcards, of the inputs and parameters whose layouts are wanted."""


@dataclass(frozen=True)
class UnknownName(Message):
    """A name in a pattern that nothing has, so that the pattern can never match."""

    kind: str
    """Such as `operator` or `attribute`."""
    name: str
    fix: str = field(default="", compare=False)


@dataclass(frozen=True)
class Matches(Message):
    """How often a pattern matches."""

    sure: int
    most: int | None
    """It is more than `sure` if some matches are in doubt, and None if there is no upper limit."""
    doubt: str = ""
    """Why the number is not certain."""
    examples: tuple[str, ...] = ()
    """Descriptions of what matches, or may match."""
    nearest: tuple[str, ...] = ()
    """Descriptions of what comes nearest among the rest."""
    unknown_names: tuple[UnknownName, ...] = ()


@dataclass(frozen=True)
class TensorLayout(Message):
    device_matrix: tuple[int, ...]
    axes: tuple[tuple[int, ...], ...]
    """For each dimension, the axes of the device matrix that split it, major first."""


@dataclass(frozen=True)
class Answers(Message):
    matches: tuple[tuple[NodeSearch | LogSearch, Matches], ...] = ()
    collective_attrs: tuple[dict[str, Any], ...] = ()
    """For each of the plan's collectives, those of the asked attributes that it has."""
    unknown_attrs: tuple[tuple[str | None, UnknownName], ...] = ()
    """The asked attributes that no collective of their kind can have."""
    layouts: dict[str, TensorLayout] = field(default_factory=dict)


@dataclass(frozen=True)
class AnsweredPlan(Plan):
    """The plan of a job that had questions."""

    answers: Answers = field(default_factory=Answers)


def without_answers(plan: Plan) -> Plan:
    """The plan as reports hold it."""
    if not isinstance(plan, AnsweredPlan):
        return plan
    return Plan(**{item.name: getattr(plan, item.name) for item in fields(Plan)})
