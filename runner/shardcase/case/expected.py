"""The single expectations of a case: patterns with their counts, layouts and warnings."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from shardcase.problem import Problem
from shardcase.protocol.patterns import LogSearch, NodeSearch
from shardcase.protocol.questions import TensorLayout


@dataclass(frozen=True)
class Bounds:
    """How many matches there may be."""

    least: int = 1
    most: int | None = 1

    @staticmethod
    def exactly(count: int) -> "Bounds":
        return Bounds(count, count)

    @property
    def is_exact(self) -> bool:
        return self.least == self.most

    def allows_all(self, least: int, most: int | None) -> bool:
        """Whether every number from `least` to `most` is allowed. None is no upper limit."""
        return self.least <= least and (
            self.most is None or (most is not None and most <= self.most)
        )

    def allows_none(self, least: int, most: int | None) -> bool:
        too_few = most is not None and most < self.least
        return too_few or (self.most is not None and least > self.most)

    def __str__(self) -> str:
        if self.is_exact:
            return str(self.least)
        if self.most is None:
            return f"at least {self.least}"
        return f"{self.least} to {self.most}" if self.least else f"at most {self.most}"


@dataclass(frozen=True)
class CollectivePattern:
    """The expectation that `count` collectives match the other fields that are set."""

    op: str | None = None
    layer: str | None = None
    direction: str | None = None
    ranks: tuple[int, ...] | None = None
    count: Bounds = Bounds()
    role: str | None = None
    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    attrs: tuple[tuple[str, Any], ...] = ()


@dataclass(frozen=True)
class CountedSearch:
    """An entry of `operators` or of `log`."""

    search: NodeSearch | LogSearch
    count: Bounds


@dataclass(frozen=True)
class ExpectedLayout:
    layout: TensorLayout
    axis_names: tuple[str, ...]
    """What the case's mesh calls the axes of the layout's device matrix."""
    has_own_mesh: bool = False


def says(warning: Problem, text: str) -> bool:
    return any(text in line for line in (warning.message, *warning.details))


def unexpected(warnings: Iterable[Problem], expected: Collection[str]) -> tuple[Problem, ...]:
    return tuple(item for item in warnings if not any(says(item, text) for text in expected))
