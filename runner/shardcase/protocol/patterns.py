"""The patterns that a case looks for in a graph or a log, and the rules that they share."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal

from shardcase.codec import Message
from shardcase.program.paths import lies_in, may_lie_inside
from shardcase.protocol.plan import ANY_PART

GraphName = Literal["final", "sharded"]
LogLevel = Literal["warning", "info"]


class Fit(IntEnum):
    """Whether something matches. The fit of several conditions together is their minimum."""

    NO = 0
    MAYBE = 1
    YES = 2

    @staticmethod
    def of(holds: bool) -> "Fit":
        return Fit.YES if holds else Fit.NO


@dataclass(frozen=True)
class Equals(Message):
    """An operand that is a constant with this value."""

    value: Any


@dataclass(frozen=True)
class NodePattern(Message):
    """A node, or as an operand also an input or a parameter. A field that is unset matches all."""

    op: str | None = None
    layer: str | None = None
    direction: str | None = None
    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    attrs: tuple[tuple[str, Any], ...] = ()
    inputs: "tuple[OperandPattern, ...]" = ()
    """The leading operands."""
    before: "NodePattern | None" = None
    """A node that can't run until this one has run."""


OperandPattern = NodePattern | Equals | tuple[Any, ...]
"""A tuple of patterns matches a tuple of operands, item by item."""


@dataclass(frozen=True)
class NodeSearch(Message):
    pattern: NodePattern
    graph: GraphName = "final"


@dataclass(frozen=True)
class LogSearch(Message):
    pattern: str
    level: LogLevel = "warning"
    """The least severe lines to search."""


def layer_fit(pattern: str | None, layers: Iterable[str]) -> Fit:
    """Whether the pattern names the layer of something that belongs to one of `layers`."""
    if pattern is None:
        return Fit.YES
    fits = set()
    for layer in layers:
        whole = layer.removesuffix(ANY_PART)
        fit = Fit.of(bool(whole) and lies_in(pattern, whole))
        fits.add(fit or (Fit.MAYBE if whole != layer and may_lie_inside(pattern, whole) else fit))
    return Fit.MAYBE if len(fits) > 1 else max(fits, default=Fit.NO)


def same_value(wanted: Any, found: Any) -> bool:
    """Whether an attribute or a constant has the written value. A graph keeps floats in 32 bits."""
    if isinstance(wanted, tuple | list):
        same_length = isinstance(found, tuple | list) and len(found) == len(wanted)
        return same_length and all(map(same_value, wanted, found))
    if isinstance(wanted, int | float) and isinstance(found, float):
        return math.isclose(wanted, found, rel_tol=1e-6)
    return bool(wanted == found)


def written_pattern(pattern: OperandPattern) -> Any:
    """The pattern as the data of a case file."""
    if isinstance(pattern, tuple):
        return [written_pattern(item) for item in pattern]
    if isinstance(pattern, Equals):
        return {"text": pattern.value} if isinstance(pattern.value, str) else pattern.value
    data = vars(pattern) | {
        "attrs": dict(pattern.attrs) or None,
        "inputs": [_written_operand(item) for item in pattern.inputs] or None,
        "before": pattern.before and written_pattern(pattern.before),
    }
    return {key: value for key, value in data.items() if value is not None}


def _written_operand(pattern: OperandPattern) -> Any:
    if isinstance(pattern, tuple):
        return [_written_operand(item) for item in pattern]
    data = written_pattern(pattern)
    return data["layer"] if isinstance(data, dict) and list(data) == ["layer"] else data


def same_attribute(wanted: Any, found: Any) -> bool:
    """Like `same_value`, and also for what MindSpore makes of a constructor's argument.

    It changes the case of a text, and repeats a number for each axis: `stride=2` is (1, 1, 2, 2).
    """
    if isinstance(wanted, str) and isinstance(found, str):
        return wanted.lower() == found.lower()
    if isinstance(wanted, int) and isinstance(found, tuple | list):
        return set(found) == {wanted} or tuple(found) == (1, 1, wanted, wanted)
    return same_value(wanted, found)
