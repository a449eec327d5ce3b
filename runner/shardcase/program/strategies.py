"""Reading and comparing strategies, and the strategies that layouts amount to."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, TypeVar

from shardcase.program.model import Axes, Layer, ListOf, Strategy, Value, refs

T = TypeVar("T")
Mesh = Mapping[str, int]


def is_tensor_list(argument: Value) -> bool:
    return isinstance(argument, tuple | ListOf) and any(refs(argument))


def list_operands(layout: Sequence[Sequence[Any]], is_list: Sequence[bool]) -> set[int]:
    """The positions in `layout` that hold one layout for each tensor of a list.

    `is_list` says for each argument whether it is written as a list of tensors. It is needed
    because `[[a, b]]` may also be one dimension that two axes split. An operator such as Concat
    takes its tensors one by one, and so has more layouts than arguments.
    """
    nested = {
        index
        for index, operand in enumerate(layout)
        if operand and all(isinstance(entry, list | tuple) for entry in operand)
    }
    by_argument = len(layout) <= len(is_list) and any(is_list[index] for index in nested)
    return nested if by_argument else set()


def map_layouts(
    layer: Layer, key: Literal["layout", "out_layout"], convert: Callable[[Mesh, Any], T]
) -> list[T | tuple[T, ...]]:
    """Calls `convert` with each tensor's mesh and axes. A list of tensors gives a tuple."""
    inputs = layer.layout or ()
    if key == "layout":
        is_list = [is_tensor_list(argument) for argument in layer.args]
        layout, first, lists = inputs, 0, list_operands(inputs, is_list)
    else:
        layout, first, lists = layer.out_layout or (), len(inputs), set()
    meshes = layer.meshes[first:] or [layer.mesh] * len(layout)
    return [
        tuple(convert(mesh, axes) for axes in operand) if index in lists else convert(mesh, operand)
        for index, (mesh, operand) in enumerate(zip(meshes, layout, strict=False))
    ]


def slices(mesh: Mesh, dimensions: Sequence[Axes]) -> tuple[int, ...]:
    """Into how many slices these axes split each dimension of a tensor."""
    groups = ((axes,) if isinstance(axes, str) else axes or () for axes in dimensions)
    return tuple(math.prod(mesh.get(name, 1) for name in names) for names in groups)


def written_strategy(layer: Layer) -> Strategy | None:
    """The layer's `strategy`, or the one that its `layout` amounts to."""
    if layer.layout is None:
        return layer.strategy
    strategy: list[Any] = map_layouts(layer, "layout", slices)
    return tuple(strategy)


def is_list_operand(operand: Sequence[Any]) -> bool:
    """Whether this entry of a strategy holds one entry for each tensor of a list."""
    return any(isinstance(entry, tuple | list) for entry in operand)


def is_flat(strategy: Strategy) -> bool:
    return not any(map(is_list_operand, strategy))


def flat_strategy(strategy: Sequence[Any]) -> Strategy:
    """One entry for each tensor, also for the tensors inside a list."""
    flat: list[tuple[int, ...]] = []
    for operand in strategy:
        flat += flat_strategy(operand) if is_list_operand(operand) else [tuple(operand)]
    return tuple(flat)


def tensor_splits(strategy: Sequence[Any]) -> Strategy:
    """The flat strategy without the empty entries, which stand for scalars and for `null`."""
    return tuple(operand for operand in flat_strategy(strategy) if operand)


def same_splits(one: Sequence[Any], other: Sequence[Any]) -> bool:
    """Whether two strategies split alike. The compiler adds and drops their empty entries."""
    return tensor_splits(one) == tensor_splits(other)


def unsplit(shapes: Iterable[Sequence[object]]) -> Strategy:
    """The strategy that leaves tensors of these shapes whole."""
    return tuple((1,) * len(shape) for shape in shapes)


@cache
def divisors(number: int) -> tuple[int, ...]:
    """The numbers of equal slices that `number` can be split into, smallest first."""
    small = [n for n in range(1, math.isqrt(number) + 1) if number % n == 0]
    return tuple(sorted({*small, *(number // n for n in small)}))
