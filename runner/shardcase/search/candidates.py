"""The strategies that a layer's shapes allow, by arithmetic that knows no operator."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

from shardcase.program.model import Shape, Strategy
from shardcase.program.strategies import divisors, unsplit

ANY_SIZE = 0
"""A dimension whose size is not known. Every number divides it."""

Cut: TypeAlias = tuple[int | None, ...]
"""For each operand, the one dimension that is split, or None."""

_MOST_CUTS = 4096
_MOST_COMBINED = 6


@dataclass(frozen=True)
class Space:
    """All strategies that fit some shapes.

    A dimension's slices divide its size, and an operand's slices together divide `devices`.
    """

    shapes: tuple[Shape, ...]
    devices: int

    def __iter__(self) -> Iterator[Strategy]:
        return itertools.product(*(_splits(shape, self.devices) for shape in self.shapes))

    def __contains__(self, strategy: Strategy) -> bool:
        return [*map(len, strategy)] == [*map(len, self.shapes)] and all(
            min(splits, default=1) > 0
            and self.devices % math.prod(splits) == 0
            and all(size % slices == 0 for size, slices in zip(shape, splits, strict=True))
            for shape, splits in zip(self.shapes, strategy, strict=True)
        )

    @property
    def size(self) -> int:
        return math.prod(_count(shape, self.devices) for shape in self.shapes)

    @property
    def unsplit(self) -> Strategy:
        return unsplit(self.shapes)

    def factors(self, cut: Cut) -> Sequence[int]:
        """The numbers of slices that a cut allows, smallest first."""
        return divisors(math.gcd(self.devices, *self._sizes(cut)))[1:]

    def strategy(self, cuts: Iterable[tuple[Cut, int]]) -> Strategy:
        splits = [list(operand) for operand in self.unsplit]
        for cut, factor in cuts:
            for operand, dimension in enumerate(cut):
                if dimension is not None:
                    splits[operand][dimension] *= factor
        return tuple(map(tuple, splits))

    def combined(self, cuts: Sequence[Cut]) -> Iterator[Strategy]:
        """Strategies that make several cuts at once. The ones that use all devices come first."""
        cuts = cuts[:_MOST_COMBINED]
        sizes = tuple(math.gcd(*self._sizes(cut)) for cut in cuts)
        shares = sorted(_splits(sizes, self.devices), key=lambda s: (-math.prod(s), -s.count(1)))
        strategies = (self.strategy(zip(cuts, share, strict=True)) for share in shares)
        return (strategy for strategy in strategies if strategy in self)

    def aligned_cuts(self) -> Iterator[Cut]:
        """Cuts through dimensions of equal size and position, then cuts of one operand alone."""
        entries = [(i, d) for i, shape in enumerate(self.shapes) for d in range(len(shape))]
        for from_right in (True, False):
            for operand, dimension in entries:
                anchor = self.shapes[operand]
                place = dimension - len(anchor) if from_right else dimension
                yield tuple(_place_of(anchor[dimension], place, shape) for shape in self.shapes)
        for operand, dimension in entries:
            yield tuple(dimension if i == operand else None for i in range(len(self.shapes)))

    def equal_cuts(self) -> Iterator[Cut]:
        """Cuts through dimensions of equal size, at any position."""
        for size in dict.fromkeys(size for shape in self.shapes for size in shape):
            yield from _cuts([d for d, n in enumerate(shape) if n == size] for shape in self.shapes)

    def all_cuts(self) -> Iterator[Cut]:
        return _cuts(range(len(shape)) for shape in self.shapes)

    def _sizes(self, cut: Cut) -> list[int]:
        return [shape[d] for shape, d in zip(self.shapes, cut, strict=True) if d is not None]


def cuts_in(strategy: Strategy) -> Iterator[Cut]:
    """The cuts that a strategy suggests: dimensions with equally many slices may be one cut."""
    for slices in sorted({n for splits in strategy for n in splits} - {1}):
        yield tuple(splits.index(slices) if slices in splits else None for splits in strategy)


def _place_of(size: int, place: int, shape: Shape) -> int | None:
    fits = -len(shape) <= place < len(shape) and shape[place] == size
    return place % len(shape) if fits else None


def _cuts(dimensions: Iterable[Iterable[int]]) -> Iterator[Cut]:
    cuts = itertools.product(*([*choices, None] for choices in dimensions))
    return (cut for cut in itertools.islice(cuts, _MOST_CUTS) if set(cut) - {None})


@cache
def _splits(shape: Shape, devices: int) -> tuple[Shape, ...]:
    if not shape:
        return ((),)
    return tuple(
        (slices, *rest)
        for slices in divisors(math.gcd(shape[0], devices))
        for rest in _splits(shape[1:], devices // slices)
    )


@cache
def _count(shape: Shape, devices: int) -> int:
    if not shape:
        return 1
    return sum(_count(shape[1:], devices // n) for n in divisors(math.gcd(shape[0], devices)))
