"""Compares the pieces that the ranks hold with one device's whole tensor."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from shardcase.evaluate.slices import Slice, distance
from shardcase.evaluate.values import Array
from shardcase.protocol.comparison import Comparison, Mismatch, Quantity, Tolerance

Key: TypeAlias = tuple[Quantity, str]

DEFAULT_RTOL = {"float32": 1e-4, "float16": 4e-3, "bfloat16": 3e-2}


@dataclass(frozen=True)
class Piece:
    ranks: tuple[int, ...]
    values: Array
    slice: Slice | None
    """None if no slice of the whole tensor has its shape."""


@dataclass(frozen=True)
class TargetTensor:
    """One device's tensor, and how far from it the ranks may be."""

    key: Key
    values: Array
    tolerance: Tolerance
    precision: str = "float32"
    """The narrowest float type on the way to it."""
    allowance: Array | float = 0.0
    """What rounding alone can do to each element."""

    @cached_property
    def magnitudes(self) -> Array:
        """The absolute values. NaN and infinity count as zero, since they have no size."""
        wide = self.values.astype(np.result_type(self.values, np.float64))
        return np.where(np.isfinite(wide), np.abs(wide), 0)

    @cached_property
    def allowed(self) -> Array:
        rtol, atol = self.tolerance.rtol, self.tolerance.atol
        if rtol is None:
            rtol = DEFAULT_RTOL[self.precision] if self.values.dtype.kind in "fc" else 0
        if atol is None:
            atol = rtol * self.magnitudes.max(initial=0)
        return np.asarray(atol + rtol * self.magnitudes + self.allowance)

    @property
    def above_noise(self) -> bool:
        """Whether a rank that had lost all its values would be noticed."""
        return bool((self.magnitudes > 4 * self.allowance).any())

    @property
    def varied(self) -> bool:
        """Whether ranks that had mixed up their slices would be noticed."""
        return self.above_noise and bool(
            (distance(self.values, self.values.ravel()[:1]) > self.allowed).any()
        )

    @property
    def uniform_dimensions(self) -> list[int]:
        """The dimensions along which all values are equal, so that swapped slices would pass."""
        return [
            axis
            for axis, size in enumerate(self.values.shape)
            if size > 1
            and (distance(self.values, self.values.take([0], axis)) <= self.allowed).all()
        ]


def added_shares(shares: Iterable[Piece]) -> list[Piece]:
    """The ranks that get the same slice of an input each hold a share of its gradient."""
    alike: dict[object, list[Piece]] = defaultdict(list)
    for share in shares:
        alike[share.slice, share.values.shape].append(share)
    return [
        Piece(
            tuple(rank for share in group for rank in share.ranks),
            np.asarray(np.sum([share.values for share in group], axis=0)),
            group[0].slice,
        )
        for group in alike.values()
    ]


def compare(target: TargetTensor, pieces: Sequence[Piece]) -> Comparison | Mismatch:
    """The pieces must agree with the target and with each other, and cover all of it."""
    found = compare_pieces(target, pieces)
    if isinstance(found, Mismatch):
        return found
    return gap(target, pieces) or found


def compare_pieces(target: TargetTensor, pieces: Sequence[Piece]) -> Comparison | Mismatch:
    placed: list[tuple[Piece, Slice]] = []
    for piece in pieces:
        if piece.slice is None or piece.slice.shape != piece.values.shape:
            wanted = piece.slice.shape if piece.slice else target.values.shape
            shapes = (f"the shape {list(shape)}" for shape in (piece.values.shape, wanted))
            return Mismatch(*target.key, piece.ranks, None, next(shapes), next(shapes))
        placed.append((piece, piece.slice))
    first: dict[Slice, Piece] = {}
    with_one_device, with_replica = _Errors(target), _Errors(target)
    for piece, part in placed:
        replica = first.setdefault(part, piece)
        if replica is not piece:
            if np.array_equal(replica.values, piece.values):
                continue
            with_replica.add(piece, part, replica.values, replica.ranks[0])
        with_one_device.add(piece, part, part.of(target.values))
    mismatch = with_one_device.mismatch() or with_replica.mismatch()
    largest = float(target.magnitudes.max(initial=0))
    return mismatch or Comparison(*target.key, with_one_device.largest, largest)


class _Errors:
    def __init__(self, target: TargetTensor) -> None:
        self.largest = 0.0
        self._target = target
        self._pairs: list[tuple[Array, Array]] = []
        self._wrong: list[Array] = []
        self._worst_error = 0.0
        self._worst: tuple[Piece, Slice, Array, int | None, int] | None = None

    def add(self, piece: Piece, part: Slice, expected: Array, replica: int | None = None) -> None:
        errors = distance(piece.values, expected)
        self.largest = max(self.largest, float(errors.max(initial=0)))
        self._pairs.append((piece.values, expected))
        wrong = errors > part.of(self._target.allowed)
        if wrong.any():
            self._wrong.append(np.ravel(part.positions(self._target.values.shape))[wrong.ravel()])
            at = int(np.where(wrong, errors, 0).argmax())
            if errors.flat[at] > self._worst_error:
                self._worst_error = float(errors.flat[at])
                self._worst = piece, part, expected, replica, at

    def mismatch(self) -> Mismatch | None:
        if self._worst is None:
            return None
        piece, part, expected, replica, at = self._worst
        whole = self._target.values
        position = part.positions(whole.shape).flat[at]
        actual, wanted = _texts(piece.values.flat[at], expected.flat[at])
        return Mismatch(
            *self._target.key,
            ranks=piece.ranks,
            index=tuple(map(int, np.unravel_index(position, whole.shape))),
            actual=actual,
            expected=wanted,
            largest_error=f"{self._worst_error:.3g}",
            allowed_error=f"{self._target.allowed.flat[position]:.2g}",
            wrong=len(np.unique(np.concatenate(self._wrong))),
            size=whole.size,
            replica=replica,
            factor=self._factor(piece.values.flat[at], expected.flat[at]),
        )

    def _factor(self, actual: np.generic, expected: np.generic) -> float | None:
        """A missing or doubled division shows as one factor on all elements."""
        if self._target.values.size < 2 or np.asarray(expected).dtype.kind != "f":
            return None
        with np.errstate(all="ignore"):
            factor = float(f"{np.divide(actual, expected):.3g}")
            if not np.isfinite(factor) or factor == 1:
                return None
            allowed = max(abs(factor), 1) * self._target.allowed.max()
            scaled = all(
                (distance(ours, np.asarray(factor * theirs)) <= allowed).all()
                for ours, theirs in self._pairs
            )
        return factor + 0.0 if scaled else None


def _texts(actual: np.generic, expected: np.generic) -> tuple[str, str]:
    """Both values as text, with enough digits to show their difference."""
    if np.asarray(expected).dtype.kind == "f":
        for digits in (6, 9, 17):
            texts = f"{actual:.{digits}g}", f"{expected:.{digits}g}"
            if texts[0] != texts[1]:
                return texts
    return str(actual), str(expected)


def gap(target: TargetTensor, pieces: Sequence[Piece]) -> Mismatch | None:
    """A mismatch for the first element that no rank holds, if there is one."""
    parts = {piece.slice for piece in pieces if piece.slice}
    if Slice(target.values.shape) in parts:
        return None
    places = np.arange(target.values.size)
    missing = np.ones(len(places), bool)
    for part in parts:
        missing[part.of(places)] = False
    if not missing.any():
        return None
    at = int(missing.argmax())
    index = tuple(map(int, np.unravel_index(at, target.values.shape)))
    return Mismatch(*target.key, (), index, "", str(target.values.flat[at]))
