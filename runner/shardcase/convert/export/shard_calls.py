"""Strategies and layouts as the arguments of `shard`."""

from collections.abc import Callable
from typing import Any, Literal

from shardcase.convert.export.python import call, source, tuple_of
from shardcase.program.context import axis_names
from shardcase.program.model import Layer, Strategy
from shardcase.program.strategies import Mesh, map_layouts, written_strategy


def mesh_source(mesh: Mesh) -> str:
    return call("Layout", source((*mesh.values(),)), source(axis_names(mesh, tuple(mesh))))


def layout_source(variable: str, mesh: Mesh, operand: tuple[Any, ...]) -> str:
    return call(variable, *map(source, axis_names(mesh, operand)))


def shard_arguments(layer: Layer, name_of: Callable[[Mesh], str]) -> list[str]:
    """The arguments of `shard`; there are none for a layer that is not sharded."""

    def one(mesh: Mesh, axes: tuple[Any, ...]) -> str:
        return layout_source(name_of(mesh), mesh, axes)

    def written(key: Literal["layout", "out_layout"], strategy: Strategy | None) -> str:
        if getattr(layer, key) is None:
            return source(strategy)
        operands = map_layouts(layer, key, one)
        return tuple_of([text if isinstance(text, str) else tuple_of([*text]) for text in operands])

    both = [written("layout", layer.strategy), written("out_layout", layer.out_strategy)]
    while both and both[-1] == "None":
        both.pop()
    return both


def parameter_plan(layer: Layer, name_of: Callable[[Mesh], str]) -> dict[str, str]:
    """The source of each parameter's splits or layout, by the parameter's path."""
    return {path: source(splits) for path, splits in layer.parameter_plan.items()} | {
        path: layout_source(name_of(layer.mesh), layer.mesh, axes)
        for path, axes in layer.parameter_layouts.items()
    }


def reshard_arguments(layer: Layer, name_of: Callable[[Mesh], str]) -> list[str]:
    """The primitive behind `mindspore.reshard` also wants its layout as a strategy."""
    layout, *_ = shard_arguments(layer, name_of)
    strategy = source(written_strategy(layer))
    return [f"in_layout={layout}", f"out_layout={layout}", f"in_strategy={strategy}"]
