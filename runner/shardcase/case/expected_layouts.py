"""Compares layouts by what each rank holds, so that the way a mesh is written does not matter."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from shardcase.case.expected import ExpectedLayout
from shardcase.protocol.plan import Plan
from shardcase.protocol.questions import AnsweredPlan, TensorLayout

_Split = tuple[int, int]
"""Into how many slices an axis splits a dimension, and how many ranks apart their holders are."""


def layouts_in(plan: Plan) -> dict[str, TensorLayout | None]:
    """The layout of each layer's first result, and of the inputs and parameters that were asked.

    It is None where the compiler does not show it.
    """
    found: dict[str, TensorLayout | None] = {}
    for path, layer in plan.layers.items():
        axes = layer.outputs[0].axes if layer.outputs else None
        matrix = layer.device_matrix
        found[path] = TensorLayout(matrix, axes) if matrix and axes is not None else None
    found |= dict.fromkeys(path for path, shape in plan.slices.items() if shape is not None)
    asked = plan.answers.layouts if isinstance(plan, AnsweredPlan) else {}
    return found | {path: x for path, x in asked.items() if plan.slices.get(path, ()) is not None}


def same_layout(first: TensorLayout, second: TensorLayout) -> bool:
    return _splits(first) == _splits(second)


def written_layout(layout: TensorLayout, like: ExpectedLayout | None = None) -> Any:
    """The layout as a case writes it: in the mesh of `like` if that can say it, or with its own."""
    if like and (axes := _in_mesh(layout, like.layout.device_matrix)) is not None:
        return _named(axes, like.axis_names)
    if not any(_splits(layout)):
        return [None] * len(layout.axes)
    sizes = {axis: size for axis, size in enumerate(layout.device_matrix) if size > 1}
    names = {axis: chr(ord("a") + number) for number, axis in enumerate(sizes)}
    kept = [[axis for axis in axes if axis in sizes] for axes in layout.axes]
    return {"mesh": {names[axis]: sizes[axis] for axis in sizes}, "layout": _named(kept, names)}


def _named(axes: Sequence[Sequence[int]], names: Sequence[str] | Mapping[int, str]) -> list[Any]:
    entries = [[names[axis] for axis in entry] for entry in axes]
    return [entry if len(entry) > 1 else next(iter(entry), None) for entry in entries]


def _splits(layout: TensorLayout) -> list[list[_Split]]:
    """The splits of each dimension. Two neighbouring axes split as one axis of their size does."""
    matrix, dimensions = layout.device_matrix, []
    for axes in layout.axes:
        splits: list[_Split] = []
        for axis in (axis for axis in axes if matrix[axis] > 1):
            size, apart = matrix[axis], math.prod(matrix[axis + 1 :])
            if splits and splits[-1][1] == size * apart:
                size *= splits.pop()[0]
            splits.append((size, apart))
        dimensions.append(splits)
    return dimensions


def _in_mesh(layout: TensorLayout, matrix: tuple[int, ...]) -> tuple[tuple[int, ...], ...] | None:
    """The same layout by the axes of another device matrix, if there is a way."""
    apart = [math.prod(matrix[axis + 1 :]) for axis in range(len(matrix))]
    axes = tuple(
        tuple(
            axis
            for size, step in splits
            for axis in range(len(matrix))
            if matrix[axis] > 1 and step <= apart[axis] < size * step
        )
        for splits in _splits(layout)
    )
    return axes if same_layout(TensorLayout(matrix, axes), layout) else None
