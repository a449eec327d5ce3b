"""How the compiler sharded each layer: its strategy, and where its operands lie."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from shardcase.engine.plan.data_flow import sources_of
from shardcase.engine.plan.dump import DumpedNode, read_dump
from shardcase.engine.plan.node_lines import line_of, note_lines, path_of
from shardcase.graph.nodes import PLUMBING, Shape, TensorType
from shardcase.graph.scopes import Scopes, child_path
from shardcase.program.strategies import flat_strategy, tensor_splits
from shardcase.protocol.plan import LayerPlan, Operand

T = TypeVar("T")
Strategy = tuple[Shape, ...]
_Signature = tuple[str, str, str]


def unsharded_layers(folder: Path, scopes: Scopes) -> dict[str, LayerPlan]:
    return {
        path: unsharded_layer(nodes[0], scopes)
        for path, nodes in _named_nodes(folder, scopes).items()
    }


def unsharded_layer(node: DumpedNode, scopes: Scopes) -> LayerPlan:
    return _layer_plan(node, None, scopes)


def sharded_layers(
    folder: Path,
    scopes: Scopes,
    reported: Mapping[str, Any],
    parameter_layouts: Mapping[str, Any],
    pipeline: bool,
) -> tuple[dict[str, Strategy], dict[str, LayerPlan]]:
    """`reported` is MindSpore's `get_strategy`, which still knows operators that were replaced.

    `parameter_layouts` go by the paths of the parameters.
    A name that stands for several nodes has a strategy only if they all have the same.
    """
    after: dict[_Signature, list[DumpedNode]] = defaultdict(list)
    sharded_nodes = list(read_dump(folder, "step_parallel_end_*.ir"))
    note_lines(sharded_nodes, scopes)
    for node in sharded_nodes:
        after[_signature(node)].append(node)
    left = {scope for scope, _, _ in after}
    by_scope: dict[tuple[str, str], list[Strategy | None]] = defaultdict(list)
    for name, strategy in reported.items():
        scope, _, operator = name.rpartition("/")
        by_scope[scope, operator.rpartition("-op")[0]].append(flat_strategy(strategy))
    strategies, layers = {}, {}
    named = _named_nodes(folder, scopes)
    sources = sources_of(named)
    for path, (node, *_) in named.items():
        if pipeline and node.scope not in left:  # it is in another stage
            continue
        sharded = after.get(_signature(node), [])
        layers[path] = _layer_plan(node, sharded[0] if sharded else None, scopes)
        layers[path] = replace(layers[path], written=written_strategy(node), sources=sources[path])
        if not sharded:
            layers[path] = _placed_by_parameter(layers[path], parameter_layouts)
        applied = [found for copy in sharded if (found := _strategy(copy)) is not None]
        strategy = _agreed(applied or by_scope.get((node.scope, node.op), []))
        strategy = strategy or _with_lists(node) or strategy
        if strategy is None and not sharded:  # replaced by what its layout called for
            strategy = _by_layout(node)
        if strategy is not None:
            strategies[path] = strategy
    return strategies, layers


def _named_nodes(folder: Path, scopes: Scopes) -> dict[str, list[DumpedNode]]:
    """The nodes by path: that of the layer if it is one operator, or else that of the primitive."""
    by_path: dict[str, list[DumpedNode]] = defaultdict(list)
    for node in read_dump(folder, "step_*parallel_begin_*.ir"):
        if node.op not in PLUMBING and (path := path_of(node, scopes)) is not None:
            by_path[path].append(node)
    named: dict[str, list[DumpedNode]] = defaultdict(list)
    for path, nodes in by_path.items():
        code = scopes.layers.get(path)
        kind = code.kind if code else "tree"
        operators = [node for node in nodes if node.op != "Cast"] or nodes
        if code and kind == "operator":
            ours = [node for node in nodes if node.instance_name == code.instance_name]
            named[path] = ours or operators[-1:]
        elif kind == "expression" and len({node.op for node in operators}) == 1:
            named[path] = operators
        elif kind != "container":
            for node in nodes:
                if node.outputs:
                    named[child_path(path, node.instance_name or node.op)].append(node)
    if scopes.folder is not None:
        _note_lines_of_paths(by_path, named, scopes)
    return named


def _note_lines_of_paths(
    cells: Mapping[str, list[DumpedNode]],
    primitives: Mapping[str, list[DumpedNode]],
    scopes: Scopes,
) -> None:
    """A parameter's line is that of the first operator that reads it."""
    first_uses: dict[str, str] = {}
    for path, nodes in (*cells.items(), *primitives.items()):
        for node in nodes:
            if node.outputs and (line := line_of(node, scopes)):
                scopes.add_line(path, line)
                for name in filter(None, node.parameters):
                    first_uses.setdefault(scopes.parameters.get(name, name), line)
    for path, line in first_uses.items():
        scopes.add_line(path, line)


def _signature(node: DumpedNode) -> _Signature:
    return node.scope, node.op, node.instance_name


def _strategy(node: DumpedNode) -> Strategy | None:
    """A node sharded by Layout has no strategy of its own; its tensor maps give the same."""
    found = node.applied_strategy
    applied: Strategy | None = found and flat_strategy(found)
    if any(applied or ()) or node.attribute("device_matrix") is None:
        return applied
    return _by_layout(node) or applied


def written_strategy(node: DumpedNode) -> Strategy:
    written = node.attribute("in_strategy")
    return tensor_splits(written) if written else _by_layout(node) or ()


def _with_lists(node: DumpedNode) -> Strategy | None:
    """MindSpore reports `()` for a strategy with a list of tensors. No search can override one."""
    written = node.attribute("in_strategy")
    return None if written is None or flat_strategy(written) == written else tensor_splits(written)


def _by_layout(node: DumpedNode) -> Strategy | None:
    strategy = tuple(
        tuple(math.prod(matrix[axis] for axis in axes) for axes in split_axes(tensor_map, matrix))
        for matrix, tensor_map in node.layouts("in_layout")
    )
    return strategy or None


def _layer_plan(before: DumpedNode, after: DumpedNode | None, scopes: Scopes) -> LayerPlan:
    matrix, input_maps, output_maps = _placement(after) if after else (None, (), ())

    def operands(tensors: Sequence[TensorType], maps: Sequence[Any]) -> tuple[Operand, ...]:
        return tuple(
            Operand(tensor.shape, tensor.dtype, _fitting_axes(tensor, maps[index:], matrix))
            for index, tensor in enumerate(tensors)
        )

    inputs, outputs = operands(before.inputs, input_maps), operands(before.outputs, output_maps)
    if len(before.parameters) == len(inputs):  # else a tuple stands for several operands
        paths = (name and scopes.parameters.get(name) for name in before.parameters)
        inputs = tuple(replace(o, parameter=path) for o, path in zip(inputs, paths, strict=True))
    return LayerPlan(
        before.op, inputs, outputs, matrix, before.gives_tuple, line_of(before, scopes)
    )


def _placed_by_parameter(plan: LayerPlan, layouts: Mapping[str, Any]) -> LayerPlan:
    """An operator that was replaced, such as a split Gather, shows only where its weight lies."""
    for index, operand in enumerate(plan.inputs):
        if operand.parameter and plan.op != "Reshape":
            matrix, tensor_map, *_ = layouts.get(operand.parameter, ((), ()))
            if matrix and len(tensor_map) == len(operand.shape):
                placed = replace(operand, axes=split_axes(tensor_map, matrix))
                inputs = (*plan.inputs[:index], placed, *plan.inputs[index + 1 :])
                return replace(plan, inputs=inputs, device_matrix=tuple(matrix))
    return plan


def _placement(node: DumpedNode) -> tuple[Shape | None, Sequence[Any], Sequence[Any]]:
    """The device matrix, and the tensor maps of the inputs and the outputs."""
    if matrix := node.attribute("device_matrix"):
        maps = node.attribute("inputs_tensor_map"), node.attribute("outputs_tensor_map")
        return matrix, maps[0] or (), maps[1] or ()
    inputs, outputs = node.layouts("in_layout"), node.layouts("out_layout")
    matrix = _agreed([matrix for matrix, _ in inputs + outputs])
    if matrix and _strategy(node) == _by_layout(node):  # a search may have overridden it
        return matrix, [maps for _, maps in inputs], [maps for _, maps in outputs]
    return None, (), ()


def _fitting_axes(tensor: TensorType, maps: Any, matrix: Any) -> tuple[Shape, ...] | None:
    return split_axes(maps[0], matrix) if maps and len(maps[0]) == len(tensor.shape) else None


def split_axes(tensor_map: Iterable[Any], matrix: Shape) -> tuple[Shape, ...]:
    """A tensor map counts the matrix's axes from the right. -1 means that it is not split."""
    entries = (entry if isinstance(entry, tuple) else (entry,) for entry in tensor_map)
    return tuple(
        tuple(len(matrix) - 1 - axis for axis in entry if 0 <= axis < len(matrix))
        for entry in entries
    )


def _agreed(values: Sequence[T]) -> T | None:
    """The one value that all have, or None."""
    return values[0] if len(set(values)) == 1 else None
