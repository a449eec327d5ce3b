"""Strategies and layouts as the arguments of `shard`."""

import math
from collections.abc import Callable, Mapping
from itertools import repeat
from typing import Any

from shardcase.convert.export.python import call, source, tuple_of
from shardcase.protocol.program import Layer, Layout, Strategy

Mesh = Mapping[str, int]


def mesh_source(mesh: Mesh) -> str:
    return call("Layout", source((*mesh.values(),)), source(tuple(map(_spelled, mesh))))


def layout_source(mesh: str, operand: tuple[Any, ...]) -> str:
    return call(mesh, *(source(_spelled(axes)) for axes in operand))


def shard_arguments(layer: Layer, name_of: Callable[[Mesh], str]) -> list[str]:
    """Empty for a layer that is not sharded."""
    meshes = iter(layer.meshes) if layer.meshes else repeat(layer.mesh)

    def written(layout: Layout | None, strategy: Strategy | None) -> str:
        if layout is None:
            return source(strategy)
        return tuple_of([layout_source(name_of(next(meshes)), operand) for operand in layout])

    both = [written(layer.layout, layer.strategy), written(layer.out_layout, layer.out_strategy)]
    while both and both[-1] == "None":
        both.pop()
    return both


def parameter_plan(layer: Layer, name_of: Callable[[Mesh], str]) -> dict[str, str]:
    """By the path of each parameter."""
    return {path: source(splits) for path, splits in layer.parameter_plan.items()} | {
        path: layout_source(name_of(layer.mesh), axes)
        for path, axes in layer.parameter_layouts.items()
    }


def reshard_arguments(layer: Layer, name_of: Callable[[Mesh], str]) -> list[str]:
    """The primitive behind `mindspore.reshard` also wants its layout as a strategy."""
    layout, *_ = shard_arguments(layer, name_of)
    mesh = layer.meshes[0] if layer.meshes else layer.mesh
    groups = [axes if isinstance(axes, tuple) else (axes,) for axes in (layer.layout or [()])[0]]
    splits = tuple(math.prod(mesh.get(axis or "", 1) for axis in group) for group in groups)
    return [f"in_layout={layout}", f"out_layout={layout}", f"in_strategy={source((splits,))}"]


def _spelled(axes: Any) -> Any:
    """MindSpore spells "not split" as the axis `None`."""
    if isinstance(axes, tuple):
        return tuple("None" if axis == "None" else _spelled(axis) for axis in axes)
    return "None" if axes is None else "None_" if axes == "None" else axes
