"""Which elements of a whole tensor a rank holds."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from shardcase.evaluate.values import Array
from shardcase.program.model import Shape


@dataclass(frozen=True)
class Cut:
    """See a tensor as `view`, cut each dimension into `parts`, and take the block at `index`."""

    view: Shape
    parts: Shape
    index: Shape

    @property
    def shape(self) -> Shape:
        return tuple(size // count for size, count in zip(self.view, self.parts, strict=True))

    @property
    def region(self) -> tuple[slice, ...]:
        spans = zip(self.index, self.shape, strict=True)
        return tuple(slice(at * size, (at + 1) * size) for at, size in spans)


@dataclass(frozen=True)
class Slice:
    """Ranks with equal slices are replicas."""

    shape: Shape
    cuts: tuple[Cut, ...] = ()

    def of(self, whole: Array) -> Array:
        for cut in self.cuts:
            whole = np.asarray(whole.reshape(cut.view)[cut.region])
        return whole.reshape(self.shape)

    def positions(self, whole: Shape) -> Array:
        """For each element, its place in the flattened whole."""
        return self.of(np.arange(math.prod(whole)))

    def rows(self, count: int, index: int) -> "Slice":
        """One of `count` equal parts of the first dimension."""
        others = len(self.shape) - 1
        cut = Cut(self.shape, (count, *[1] * others), (index, *[0] * others))
        return Slice(cut.shape, (*self.cuts, cut)) if count > 1 else self


def on_devices(shape: Shape, matrix: Shape, axes: Sequence[Sequence[int]], rank: int) -> Slice:
    """`axes` names, for each dimension, the axes of the device matrix that split it."""
    place = np.unravel_index(rank % math.prod(matrix), matrix) if matrix else ()
    parts, index = [], []
    for splitting in axes:
        count, at = 1, 0
        for axis in splitting:
            count, at = count * matrix[axis], at * matrix[axis] + int(place[axis])
        parts.append(count)
        index.append(at)
    return _block(Cut(shape, tuple(parts), tuple(index)))


def tiles(part: Shape, whole: Shape) -> bool:
    return len(part) == len(whole) and all(
        size == total or (0 < size < total and total % size == 0)
        for size, total in zip(part, whole, strict=True)
    )


def closest(values: Array, whole: Array, taken: Collection[Slice | None] = ()) -> Slice:
    """The block that is most like `values`. In a tie, it prefers one that is not `taken`."""
    if values.shape == whole.shape:
        return Slice(whole.shape)
    parts = tuple(total // size for size, total in zip(values.shape, whole.shape, strict=True))
    blocks = whole.reshape([n for pair in zip(parts, values.shape, strict=True) for n in pair])
    spread = values.reshape([n for size in values.shape for n in (1, size)])
    errors = np.minimum(distance(spread, blocks), np.finfo(np.float32).max)
    errors = errors.sum(tuple(range(1, blocks.ndim, 2)))
    best = [
        _block(Cut(whole.shape, parts, tuple(map(int, index))))
        for index in np.argwhere(errors == errors.min())
    ]
    return next((block for block in best if block not in taken), best[0])


def distance(left: Array, right: Array) -> Array:
    """The absolute difference. Equal NaNs or infinities give zero; one alone gives infinity."""
    wide = np.result_type(left, right, np.float64)
    with np.errstate(invalid="ignore"):
        gap = np.abs(left.astype(wide) - right.astype(wide))
    if left.dtype.kind in "iu" and right.dtype.kind in "iu":  # float64 can't tell all int64 apart
        return np.asarray(np.maximum(gap, left != right))
    if np.isfinite(gap).all():
        return np.asarray(gap)
    same = (left == right) | (np.isnan(left) & np.isnan(right))
    return np.where(same, 0, np.where(np.isnan(gap), np.inf, gap))


def _block(cut: Cut) -> Slice:
    return Slice(cut.shape, (cut,) if cut.shape != cut.view else ())
