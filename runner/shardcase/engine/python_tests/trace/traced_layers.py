"""Turns a MindSpore primitive, `nn` layer or function into the layer of a case that builds it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from shardcase.engine.python_tests.trace.captured import (
    arguments_of,
    constructor_of,
    same,
    whole_shape,
)
from shardcase.engine.python_tests.trace.hooks import closure
from shardcase.engine.python_tests.trace.literals import literal
from shardcase.engine.python_tests.trace.traced_nodes import UntraceableError
from shardcase.engine.subjects.layers import catalog, safety
from shardcase.engine.subjects.layers.primitives import inner_primitives
from shardcase.program.model import Layer, Layout

_FLOAT_FLAGS = {"fp16": "float16", "fp32": "float32", "bf16": "bfloat16"}
# A primitive gets these attributes from its Cell or from an earlier compile, not from the user.
_INCIDENTAL = frozenset({"instance_name", "input_names", "output_names", "is_load"})


def snake_case(name: str) -> str:
    for word in ("MatMul", "ReLU", "GeLU", "SiLU"):
        name = name.replace(word, word.capitalize())
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower().strip("_")


def operator_layer(primitive: Any) -> Layer:
    """The layer that builds this primitive. The caller adds its `args`."""
    kind = type(primitive)
    name = kind.__name__ if catalog.operator(kind.__name__) is kind else primitive.name
    found = catalog.operator(name)
    foreign = found is not kind and not kind.__module__.startswith("mindspore.")
    if found is None or (foreign and name != "VirtualLoss"):
        reason = f"uses `{primitive.name}`, which is not one of MindSpore's operators"
        raise UntraceableError(reason)
    if safety.is_unsafe(found):
        raise UntraceableError(f"uses `{name}`, which can run code or write files")
    if name == "Reshard":
        return _with_layouts(Layer("op", name), {"in_layout": primitive.attrs["in_layout"]})
    parameters = constructor_of(found).parameters
    # A constructor that calls that of its base class loses `init_attrs`, so read the attributes.
    required = {
        key: getattr(primitive, key)
        for key, parameter in list(parameters.items())[1:]
        if parameter.default is parameter.empty and hasattr(primitive, key)
    }
    given = {
        key: value
        for key, value in (required | primitive.init_attrs).items()
        if key in parameters and not same(value, parameters[key].default)
    }
    plain = found(**given).attrs
    added = {
        key: value
        for key, value in _attrs(primitive).items()
        if not (key in plain and same(value, plain[key]))
    }
    layer = Layer("op", name, attrs={key: literal(value) for key, value in given.items()})
    if added.get("recompute") is True:
        layer = replace(layer, recompute=added.pop("recompute"))
    layer = _with_layouts(layer, added)
    return replace(
        layer,
        strategy=added.pop("in_strategy", None) if layer.layout is None else None,
        out_strategy=added.pop("out_strategy", None) if layer.out_layout is None else None,
        prim_attrs={key: literal(value) for key, value in added.items()},
    )


def _with_layouts(layer: Layer, added: dict[str, Any]) -> Layer:
    """Move the layouts from `added` to the layer. Layouts of tensor lists stay, as `prim_attrs`."""
    written = [*added.get("in_layout", ()), *added.get("out_layout", ())]
    if not written or not all(isinstance(item, dict) for item in written):
        return layer
    meshes = [mesh_of(item) for item in written]
    one = all(list(mesh.items()) == list(meshes[0].items()) for mesh in meshes)
    inputs, outputs = added.pop("in_layout", None), added.pop("out_layout", None)
    return replace(
        layer,
        mesh=meshes[0] if one else {},
        meshes=() if one else tuple(meshes),
        layout=inputs and layout_of(inputs),
        out_layout=outputs and layout_of(outputs),
    )


def mesh_of(layout: Mapping[str, Any]) -> dict[str, int]:
    return dict(zip(layout["alias_name"], layout["device_matrix"], strict=True))


def layout_of(operands: Any) -> Layout:
    def axes(entry: Any, names: tuple[str, ...]) -> Any:
        if isinstance(entry, tuple):
            return tuple(axes(item, names) for item in entry)
        return None if entry < 0 else names[-1 - entry]

    return tuple(axes(operand["tensor_map"], operand["alias_name"]) for operand in operands)


def nn_layer(cell: Any) -> Layer | None:
    """The `nn` layer for a Cell, or None if its arguments and strategies can't build it again."""
    kind, arguments = type(cell), arguments_of(cell)
    if catalog.nn_layers().get(kind.__name__) is not kind or arguments is None:
        return None
    # Initial values do not matter to the compiler.
    arguments = {key: value for key, value in arguments.items() if not key.endswith("_init")}
    arguments.pop("embedding_table", None)
    try:
        attrs = {key: literal(value) for key, value in arguments.items()}
        plain = kind(**arguments)
    except (UntraceableError, TypeError, ValueError):
        return None
    ours, theirs = dict(inner_primitives(plain)), dict(inner_primitives(cell))
    if _parameters(plain) != _parameters(cell) or ours.keys() != theirs.keys():
        return None
    strategies = {}
    for name, primitive in theirs.items():
        strategy = primitive.attrs.get("in_strategy")
        if strategy is not None and strategy != ours[name].attrs.get("in_strategy"):
            strategies[name] = strategy
            ours[name].shard(strategy)
        if not same(_attrs(primitive), _attrs(ours[name])):
            return None
    return Layer("nn", kind.__name__, attrs=attrs, inner_strategies=strategies)


def _attrs(primitive: Any) -> dict[str, Any]:
    return {key: value for key, value in primitive.attrs.items() if key not in _INCIDENTAL}


def _parameters(cell: Any) -> list[tuple[Any, ...]]:
    return [
        (name, whole_shape(p), p.dtype, p.requires_grad, p.parallel_optimizer, p.comm_fusion)
        for name, p in cell.parameters_and_names()
    ]


def cell_settings(cell: Any, inherited: Mapping[str, Any]) -> dict[str, Any]:
    """The layer fields for this Cell's settings. `inherited` has those of the Cells around it."""
    flags = cell.get_flags()
    settings: dict[str, Any] = {}
    if (stage := getattr(cell, "pipeline_stage", None)) is not None:
        settings["stage"] = stage
    if (segment := getattr(cell, "pipeline_segment", None)) is not None:
        settings["segment"] = segment
    if (cell._scope or "").startswith("recompute_") and "recompute" not in inherited:
        settings["recompute"] = True
    if shard := getattr(cell, "_shard_fn", None):
        settings.update(shard_settings(shard))
    for flag, name in _FLOAT_FLAGS.items():
        if flags.get(flag):
            settings["to_float"] = name
    return settings


def shard_settings(function: Any) -> dict[str, Any]:
    """The layer fields for a result of `mindspore.shard`. MindSpore ignores its `out_strategy`."""
    written = closure(function)["in_strategy"]
    if not any(isinstance(operand, dict) for operand in written):
        return {"strategy": written}
    layer = _with_layouts(Layer("cell", ""), {"in_layout": written})
    return {"layout": layer.layout, "mesh": layer.mesh, "meshes": layer.meshes}


def parameter_plan(parameters: Mapping[str, Any], mesh: Mapping[str, int] | None) -> dict[str, Any]:
    """The fields that say what `shard` has noted on these parameters, by their paths."""
    splits, layouts = {}, {}
    for path, parameter in parameters.items():
        info = parameter.param_info
        if info.param_strategy:
            splits[path] = tuple(info.param_strategy)
        elif info.device_matrix:
            keys = ("alias_name", "device_matrix", "tensor_map")
            written = {key: tuple(getattr(info, key)) for key in keys}
            mesh = mesh or mesh_of(written)
            (layouts[path],) = layout_of([written])
    return {"parameter_plan": splits, "parameter_layouts": layouts, "mesh": mesh or {}}


@cache
def public_functions() -> dict[int, str]:
    """The name of each public MindSpore function, such as `ops.softmax`, by its `id`."""
    functions = [item for item in catalog.functions().items() if not item[0].startswith("Tensor.")]
    # If a function has several names, prefer its own `__name__`.
    functions.sort(key=lambda item: not item[0].endswith(f".{getattr(item[1], '__name__', '')}"))
    return {id(function): name for name, function in reversed(functions)}
