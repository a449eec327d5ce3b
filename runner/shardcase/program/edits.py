"""Changed copies of a program, for trial compiles and sweeps."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from shardcase.program.model import Cell, Layer, ListOf, Operation, Program, Ref, Strategy, Value

T = TypeVar("T")


def one_then_all(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """Each item by itself, then all together. In this order the smallest cause is found first."""
    yield from ([item] for item in items)
    if len(items) > 1:
        yield items


def with_cells(program: Program, edited: Callable[[Cell], Cell]) -> Program:
    """The program with each cell edited, the main cell too."""
    cells = {key: edited(cell) for key, cell in program.cells.items()}
    return replace(program, main=edited(program.main), cells=cells)


def with_layers(program: Program, edited: Callable[[Layer], Layer]) -> Program:
    return with_cells(
        program,
        lambda cell: replace(cell, layers={key: edited(old) for key, old in cell.layers.items()}),
    )


def with_layer(program: Program, old: Layer, new: Layer) -> Program:
    """`old` must be the program's own object. All its copies change with it."""
    return with_layers(program, lambda layer: new if layer is old else layer)


def with_strategy(layer: Layer, strategy: Strategy | None, inner: str | None = None) -> Layer:
    """The layer sharded by this strategy alone, or not sharded if that is None.

    With `inner`, only the strategy of that primitive inside the layer changes.
    """
    if inner:
        changed = {**layer.inner_strategies, inner: strategy}
        return replace(layer, inner_strategies={n: s for n, s in changed.items() if s is not None})
    unsharded = replace(layer, out_strategy=None, layout=None, out_layout=None, mesh={}, meshes=())
    return replace(unsharded, strategy=strategy)


def with_lazy_net(program: Program, lazy: bool = True) -> Program:
    return replace(program, main=replace(program.main, lazy_inline=lazy))


def with_first_outputs(value: Value, tuples: Collection[Ref]) -> Value:
    """The value with `name.0` in place of each name in `tuples`."""
    return with_refs(value, {ref: Ref(ref.name, (*ref.index, 0)) for ref in tuples})


def with_refs(value: Value, new_refs: Mapping[Ref, Value]) -> Value:
    """The value with each key of `new_refs` replaced, however deep it lies."""
    match value:
        case Ref():
            return new_refs.get(value, value)
        case tuple():
            return tuple(with_refs(item, new_refs) for item in value)
        case ListOf(items):
            return ListOf(tuple(with_refs(item, new_refs) for item in items))
        case Operation(operator, operands):
            return Operation(operator, tuple(with_refs(item, new_refs) for item in operands))
    return value
