"""Which ranks hold which block of a tensor."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from shardcase.program.model import Shape
from shardcase.protocol.plan import LayerPlan, Operand
from shardcase.report.notation import numbers

_MOST_BLOCKS_A_SIDE = 8
_MOST_RANKS = 1 << 17


@dataclass(frozen=True)
class Block:
    ranks: str
    repeaters: str
    """The ranks that hold it only to repeat the work of the others."""


@dataclass(frozen=True)
class Grid:
    """Columns run along the last split dimension, rows along the others, as a matrix is drawn.

    A side of many blocks is cut short: a None stands for those that are left out.
    """

    row_dims: Shape
    column_dims: Shape
    rows: tuple[str | None, ...]
    columns: tuple[str | None, ...]
    blocks: tuple[tuple[Block | None, ...], ...]

    @property
    def corner(self) -> str:
        """The heading that names the dimensions of rows and columns. Empty if nothing is split."""
        sides = [",".join(map(str, dims)) for dims in (self.row_dims, self.column_dims) if dims]
        return "dim " + " \\ ".join(sides) if sides else ""

    def turned(self) -> "Grid":
        blocks = tuple(zip(*self.blocks, strict=True))
        return Grid(self.column_dims, self.row_dims, self.columns, self.rows, blocks)


@dataclass(frozen=True)
class Devices:
    """The ranks of one stage, arranged as a layer's device matrix."""

    matrix: Shape
    first: int
    idle_axes: tuple[int, ...]
    """Axes that split no operand and no output: along them, ranks do the same work."""

    @classmethod
    def of(cls, layer: LayerPlan, first: int, size: int) -> "Devices | None":
        """The layer's devices, or None if the plan does not place every rank of the stage."""
        matrix = layer.device_matrix
        if not matrix or min(matrix) < 1 or math.prod(matrix) != size or size > _MOST_RANKS:
            return None
        operands = [each for each in (*layer.inputs, *layer.outputs) if each.shape]
        used = {axis for each in operands for axes in each.axes or () for axis in axes}
        if not used <= set(range(len(matrix))):
            return None
        known = operands and all(each.axes is not None for each in operands)
        unused = [axis for axis, count in enumerate(matrix) if axis not in used and count > 1]
        return cls(matrix, first, tuple(unused) if known else ())

    @property
    def repeats(self) -> int:
        return math.prod(self.matrix[axis] for axis in self.idle_axes)

    def split(self, operand: Operand) -> Shape | None:
        if operand.axes is None or len(operand.axes) != len(operand.shape):
            return None
        return tuple(math.prod(self.matrix[axis] for axis in axes) for axes in operand.axes)

    def along(self, axes: Iterable[int]) -> list[int]:
        """The ranks along these axes, as offsets from the first. The last axis runs fastest."""
        offsets = [0]
        for axis in axes:
            stride = math.prod(self.matrix[axis + 1 :])
            offsets = [each + n * stride for each in offsets for n in range(self.matrix[axis])]
        return offsets


@lru_cache(maxsize=4096)
def grid_of(operand: Operand, devices: Devices) -> Grid | None:
    split = devices.split(operand)
    if split is None or operand.axes is None:
        return None
    dims = tuple(dim for dim, count in enumerate(split) if count > 1)
    has_columns = len(dims) > 1 or dims == (len(split) - 1,)
    row_dims, column_dims = (dims[:-1], dims[-1:]) if has_columns else (dims, ())
    row_axes = [axis for dim in row_dims for axis in operand.axes[dim]]
    column_axes = [axis for dim in column_dims for axis in operand.axes[dim]]
    taken = {*row_axes, *column_axes, *devices.idle_axes}
    holders = devices.along(axis for axis in range(len(devices.matrix)) if axis not in taken)
    repeaters = sorted(a + b for b in devices.along(devices.idle_axes)[1:] for a in holders)
    row_starts, column_starts = devices.along(row_axes), devices.along(column_axes)

    def block(row: int | None, column: int | None) -> Block | None:
        if row is None or column is None:
            return None
        start = devices.first + row_starts[row] + column_starts[column]
        return Block(*(numbers([start + n for n in each], 4) for each in (holders, repeaters)))

    def label(index: int | None, dims: Shape) -> str | None:
        return None if index is None else _ranges(index, dims, operand.shape, split)

    rows, columns = _shown(len(row_starts)), _shown(len(column_starts))
    return Grid(
        row_dims=row_dims,
        column_dims=column_dims,
        rows=tuple(label(row, row_dims) for row in rows),
        columns=tuple(label(column, column_dims) for column in columns),
        blocks=tuple(tuple(block(row, column) for column in columns) for row in rows),
    )


def _shown(count: int) -> list[int | None]:
    return [*range(count)] if count <= _MOST_BLOCKS_A_SIDE else [0, 1, 2, None, count - 1]


def _ranges(index: int, dims: Shape, shape: Shape, split: Shape) -> str:
    """The part of these dimensions that block `index` holds, such as `0:8,16:32`."""
    ranges = []
    for dim in reversed(dims):
        index, part = divmod(index, split[dim])
        length = shape[dim] // split[dim]
        dynamic = f"{part + 1}/{split[dim]}"
        ranges.append(dynamic if shape[dim] < 0 else f"{part * length}:{(part + 1) * length}")
    return ",".join(reversed(ranges))
