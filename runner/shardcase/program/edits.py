"""Small changes to a program, for trial compiles."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from shardcase.program.model import Cell, Layer, ListOf, Operation, Program, Ref, Value

T = TypeVar("T")


def one_then_all(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """Each item by itself, so that no innocent one is named; then all of them together."""
    yield from ([item] for item in items)
    if len(items) > 1:
        yield items


def with_cells(program: Program, edited: Callable[[Cell], Cell]) -> Program:
    """The main cell is edited too."""
    cells = {key: edited(cell) for key, cell in program.cells.items()}
    return replace(program, main=edited(program.main), cells=cells)


def with_layers(program: Program, edited: Callable[[Layer], Layer]) -> Program:
    return with_cells(
        program,
        lambda cell: replace(cell, layers={key: edited(old) for key, old in cell.layers.items()}),
    )


def with_lazy_net(program: Program, lazy: bool = True) -> Program:
    return replace(program, main=replace(program.main, lazy_inline=lazy))


def on_one_device(program: Program) -> Program:
    return replace(program, parallel={}, search={}, speed_up={}, repeat_dim_direct=None)


def with_first_outputs(value: Value, tuples: Collection[Ref]) -> Value:
    """`n.0` in place of each `n`."""

    def each(items: tuple[Value, ...]) -> tuple[Value, ...]:
        return tuple(with_first_outputs(item, tuples) for item in items)

    match value:
        case Ref() if value in tuples:
            return Ref(value.name, (*value.index, 0))
        case tuple():
            return each(value)
        case ListOf(items):
            return ListOf(each(items))
        case Operation(operator, operands):
            return Operation(operator, each(operands))
    return value
