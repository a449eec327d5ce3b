"""The MindSpore objects of one layer: its primitive or its Cell, sharded as written."""

import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import mindspore as ms
from mindspore import nn, ops

from shardcase.engine.errors import (
    ProgramError,
    code_folders,
    limit_of_the_devices,
    out_of_memory,
    owner_of,
)
from shardcase.engine.subjects.layers import catalog, data, safety
from shardcase.problem import Finding
from shardcase.program.context import axis_names
from shardcase.program.model import Layer, Program
from shardcase.program.strategies import map_layouts, written_strategy
from shardcase.words import did_you_mean


def primitive(layer: Layer, path: str) -> Any:
    inputs, outputs = strategies(layer)
    if layer.target == "Reshard":
        # The primitive behind `mindspore.reshard` also wants its layout as a strategy.
        strategy = written_strategy(layer)
        return ops.operations.Reshard(in_layout=inputs, out_layout=inputs, in_strategy=strategy)
    operator = catalog.operator(layer.target)(**data.literal(layer.attrs))
    safety.check_built(operator, layer.target, path, "op")
    for name, value in layer.prim_attrs.items():
        operator.add_prim_attr(name, data.literal(value))
    operator.shard(inputs, outputs)
    if layer.recompute:
        operator.add_prim_attr("recompute", True)
    return operator


def strategies(layer: Layer) -> tuple[Any, Any]:
    """The two arguments of `shard`."""
    inputs = tuple(map_layouts(layer, "layout", layout))
    outputs = tuple(map_layouts(layer, "out_layout", layout))
    return (
        layer.strategy if layer.layout is None else inputs,
        layer.out_strategy if layer.out_layout is None else outputs,
    )


def relu_mask(layer: Layer) -> Any:
    """The second output of ReLUV2, split like the first."""
    return ops.Greater().shard((*layer.strategy, ()) if layer.strategy else None)


def layout(mesh: Mapping[str, int], axes: Any) -> Any:
    devices = ms.Layout(tuple(mesh.values()), axis_names(mesh, tuple(mesh)))
    return devices(*axis_names(mesh, axes))


def foreign_cell(layer: Layer, path: str, program: Program) -> Any:
    """The Cell of an `nn` or `import` layer, with its inner primitives sharded."""
    attrs = data.literal(layer.attrs)
    if layer.kind == "nn":
        cell = catalog.nn_layers()[layer.target](**attrs)
        for _, built in inner_primitives(cell):
            safety.check_built(built, layer.target, path, "nn")
    else:
        cell = _imported_cell(layer, path, program, attrs)
    if not isinstance(cell, nn.Cell):
        message = f"`{layer.target}` made a {type(cell).__name__}, and no mindspore.nn.Cell"
        raise ProgramError(Finding(message, path, (layer.kind,)))
    inner = dict(inner_primitives(cell))
    if unknown := [name for name in layer.inner_strategies if name not in inner]:
        has = f"it has {', '.join(inner) or 'none'}"
        findings = []
        for name in unknown:
            message = f"`{layer.target}` has no inner primitive `{name}`"
            fix = did_you_mean(name, inner) or has
            findings.append(Finding(message, path, ("strategy", name), fix))
        raise ProgramError(*findings)
    for name, strategy in layer.inner_strategies.items():
        # The compiler would prefer the Cell's own layout. An empty strategy only clears them.
        for own in {"in_layout", "out_layout", "in_strategy"} & inner[name].attrs.keys():
            inner[name].del_prim_attr(own)
        inner[name].shard(strategy or None)
    return cell


def _imported_cell(layer: Layer, path: str, program: Program, attrs: Mapping[str, Any]) -> Any:
    try:
        return catalog.imported(layer.target, program.import_paths)(**attrs)
    except (Exception, SystemExit) as error:
        file = traceback.extract_tb(error.__traceback__)[-1].filename
        by_mindspore = code_folders().owner(file) and owner_of(error) == "mindspore"
        if by_mindspore or out_of_memory(error) or limit_of_the_devices(error):
            raise
        message = f"`{layer.target}` raised {type(error).__name__} in {Path(file).name}: {error}"
        raise ProgramError(Finding(message, path, ("import",))) from error


def last_stage_in(cell: Any) -> int | None:
    """The last pipeline stage that a Cell has set inside itself, or None if it has set none."""
    stages = (getattr(part, "pipeline_stage", None) for _, part in cell.cells_and_names())
    return max((stage for stage in stages if stage is not None), default=None)


def inner_primitives(cell: Any) -> Iterator[tuple[str, Any]]:
    for prefix, part in cell.cells_and_names():
        for name, value in vars(part).items():
            if isinstance(value, ops.Primitive):
                yield (f"{prefix}.{name}" if prefix else name), value
