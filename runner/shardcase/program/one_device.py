"""The same net without any parallelism: the reference for numerics, and a trial for refusals."""

from dataclasses import MISSING, fields, replace
from typing import Any, TypeVar

from shardcase.program.edits import with_cells
from shardcase.program.fields import default_of
from shardcase.program.model import Cell, Layer, Program

T = TypeVar("T")


def on_one_device(program: Program) -> Program:
    """A copy that keeps only the required fields and those that are declared to decide values."""
    return with_cells(_values_only(program), _unsharded_cell)


def _unsharded_cell(cell: Cell) -> Cell:
    return replace(
        _values_only(cell),
        layers={name: _unsharded_layer(layer) for name, layer in cell.layers.items()},
        params={name: _values_only(parameter) for name, parameter in cell.params.items()},
    )


def _unsharded_layer(layer: Layer) -> Layer:
    if (layer.kind, layer.target) == ("op", "Reshard"):  # it can't be built without its layout
        layer = replace(layer, target="Identity")
    return _values_only(layer)


def _values_only(part: T) -> T:
    kind: Any = type(part)
    kept = [f for f in fields(kind) if default_of(f) is MISSING or f.metadata["decides_values"]]
    return type(part)(**{field.name: getattr(part, field.name) for field in kept})
