"""What the ranks' functions return, compared with the specification."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import mindspore as ms
import numpy as np

from shardcase.engine.eager.arrays import values_of
from shardcase.engine.eager.specification import Specification
from shardcase.engine.errors import Answered
from shardcase.evaluate.slices import Cut, Slice
from shardcase.evaluate.tensor_comparison import Key, Piece, TargetTensor, compare
from shardcase.evaluate.values import Array, Unverified, widened
from shardcase.program.model import Shape
from shardcase.protocol.comparison import Comparison, Mismatch, Numerics, Tolerance
from shardcase.protocol.eager_answers import WrongReturn
from shardcase.words import did_you_mean, listed_names, quoted

_FORMS = "return the whole tensor, or `(slice, offsets)` with an offset for each dimension"


@dataclass(frozen=True)
class Held:
    """The part of a tensor that one rank has returned."""

    values: Array
    offsets: Shape | None = None
    """None for the whole tensor."""


@dataclass(frozen=True)
class _Window(Cut):
    """A block at any place: `parts` is its shape, and `index` its offsets."""

    @property
    def shape(self) -> Shape:
        return self.parts

    @property
    def region(self) -> tuple[slice, ...]:
        return tuple(slice(at, at + size) for at, size in zip(self.index, self.parts, strict=True))


def read_returned(returned: Any, rank: int) -> dict[str, Held]:
    """Runs in the rank. One that holds none of the tensors may return None. Raises Answered."""
    if not isinstance(returned, Mapping | None):
        reason = f"rank {rank} returns a {type(returned).__name__}"
        raise Answered(WrongReturn(reason, "return a dict of the tensors, by their names"))
    return {str(name): _held(value, name, rank) for name, value in (returned or {}).items()}


def _held(value: Any, name: str, rank: int) -> Held:
    try:
        if not isinstance(value, tuple | list):
            return Held(_array(value))
        values, offsets = value
        return Held(_array(values), tuple(int(offset.__index__()) for offset in offsets))
    except (TypeError, ValueError, AttributeError):
        reason = f"rank {rank} returns for `{name}` neither a tensor nor a slice with its offsets"
        raise Answered(WrongReturn(reason, _FORMS)) from None


def _array(value: Any) -> Array:
    values: Array = values_of(value) if isinstance(value, ms.Tensor) else widened(np.array(value))
    if values.dtype.kind not in "biufc":
        raise TypeError(values.dtype)
    return values


def check(
    specification: Specification, returned: Sequence[Mapping[str, Held]], tolerance: Tolerance
) -> Numerics:
    """Raises Answered or Unverified."""
    pieces = _pieces(specification, returned)
    notes = []
    if not specification.independent:
        notes.append(
            "PyNative can't run the layers on a CPU, so one device is their graph in our evaluator"
        )

    def compared(
        noise: Mapping[Key, Array],
    ) -> tuple[list[TargetTensor], list[Comparison], list[Mismatch]]:
        precision, tensors = specification.precision, specification.tensors
        targets = [
            TargetTensor(k, tensors[k], tolerance, precision, noise.get(k, 0.0)) for k in pieces
        ]
        found = [compare(target, pieces[target.key]) for target in targets]
        agreed = [item for item in found if isinstance(item, Comparison)]
        return targets, agreed, [item for item in found if isinstance(item, Mismatch)]

    targets, agreed, mismatches = compared({})
    if mismatches:
        specification.refuse_random_layers()
    if mismatches and tolerance == Tolerance():
        doubted = [mismatch.name for mismatch in mismatches]
        try:
            targets, agreed, mismatches = compared(specification.noise())
        except Unverified as obstacle:
            notes.append(f"rounding could not be ruled out as the cause: {obstacle.reason}")
        if not mismatches:
            notes.append(f"rounding alone explains the difference in {quoted(doubted)}")
    if not mismatches:
        required = [target for target in targets if target.key in specification.required]
        notes += _weaknesses(required, specification.given())
    return Numerics(not mismatches, tuple(agreed), tuple(mismatches), notes=tuple(notes))


def _pieces(
    specification: Specification, returned: Sequence[Mapping[str, Held]]
) -> dict[Key, list[Piece]]:
    # Under `grad`, the name of an input that is also an output stands for its gradient.
    keys = {key[1]: key for key in specification.tensors if key[0] in ("output", "gradient")}
    pieces = defaultdict(list)
    for rank, tensors in enumerate(returned):
        for name, held in tensors.items():
            if name not in keys:
                fix = did_you_mean(name, keys) or f"the names are {listed_names(keys)}"
                reason = f"rank {rank} returns `{name}`, which the layers do not give"
                raise Answered(WrongReturn(reason, fix))
            place = _place(held, specification.tensors[keys[name]].shape, name, rank)
            pieces[keys[name]].append(Piece((rank,), held.values, place))
    if missing := [key for key in specification.required if key not in pieces]:
        names, is_output = listed_names(name for _, name in missing), missing[0][0] == "output"
        fix = "return it by that name" if is_output else "return it, or choose others with `grad`"
        what = names if is_output else f"the gradient of {names}"
        raise Answered(WrongReturn(f"no rank returns {what}", fix))
    return {key: pieces[key] for key in specification.tensors if key in pieces}


def _place(held: Held, whole: Shape, name: str, rank: int) -> Slice:
    shape = held.values.shape
    if held.offsets is None:
        return Slice(whole)
    spans = zip(held.offsets, shape, whole, strict=False)
    inside = all(0 <= at <= total - size for at, size, total in spans)
    if not (len(shape) == len(held.offsets) == len(whole) and inside):
        reason = (
            f"rank {rank} returns for `{name}` a slice {list(shape)} at {list(held.offsets)}, "
            f"which does not lie inside the whole tensor {list(whole)}"
        )
        raise Answered(WrongReturn(reason, _FORMS))
    return Slice(shape, (_Window(whole, shape, held.offsets),) if shape != whole else ())


def _weaknesses(targets: Sequence[TargetTensor], given: Mapping[str, Any]) -> list[str]:
    """Notes on what the comparison could not have seen. Raises Unverified if it proves nothing."""
    fix = "give the inputs and parameters an `init` whose values differ"
    if not any(target.above_noise for target in targets):
        raise Unverified(
            "every tensor is zero, NaN or empty on one device, which proves nothing", fix
        )
    arrays = [item for item in given.values() if isinstance(item, np.ndarray) and item.size > 1]
    data_varies = not arrays or any((values != values.flat[0]).any() for values in arrays)
    if not any(target.varied or (target.values.size == 1 and data_varies) for target in targets):
        reason = (
            "each tensor has one value everywhere, so ranks that mixed up their slices would pass"
        )
        raise Unverified(reason, fix)
    weak = {
        "the same along a dimension, so slices could change places there": [
            target for target in targets if target.above_noise and target.uniform_dimensions
        ],
        "zero or lost in rounding on one device, too": [t for t in targets if not t.above_noise],
        "NaN or infinity on one device, too": [
            t for t in targets if not np.isfinite(t.values).all()
        ],
    }
    return [f"{text}: {quoted([t.key[1] for t in found])}" for text, found in weak.items() if found]
