"""Strategies and layouts. Only the compiler decides whether they fit their operator."""

from collections.abc import Container
from typing import Any

from shardcase.case.findings import UNKNOWN, Findings, described
from shardcase.case.grammar.net_keys import LayerModel, Mesh
from shardcase.problem import Keys
from shardcase.program.model import Axes, Layout, Strategy
from shardcase.program.strategies import list_operands
from shardcase.words import counted, quoted

SHARD_INSIDE = "give it a `strategy` for each inner primitive: `{matmul: [[2, 1], [4, 1]]}`"
_LAYOUT_KEYS = {"layout": "strategy", "out_layout": "out_strategy"}


def strategy(splits: list[Any]) -> Strategy:
    return tuple([strategy(item) if isinstance(item, list) else item for item in splits])  # type: ignore[misc]


def sharding(
    model: LayerModel, kind: str, keys: Keys, mesh: Mesh, findings: Findings
) -> dict[str, Any]:
    """The fields of a `Layer` that say how it is split."""
    fields: dict[str, Any] = {}
    has_inner_primitives = kind in ("nn", "import")
    if isinstance(model.strategy, dict):
        fields["inner_strategies"] = {path: strategy(s) for path, s in model.strategy.items()}
        if not has_inner_primitives:
            message = "only the `strategy` of an `nn` or `import` layer is a map"
            findings.error((*keys, "strategy"), message, "write a list, such as `[[2, 1], [1, 4]]`")
    elif model.strategy is not None:
        fields["strategy"] = strategy(model.strategy)
        if has_inner_primitives:
            message = f"the `strategy` of an `{kind}` layer is a map, not a list"
            findings.error((*keys, "strategy"), message, SHARD_INSIDE)
    if model.out_strategy is not None:
        fields["out_strategy"] = strategy(model.out_strategy)
    plan = model.parameter_plan or {}
    splits = {name: tuple(s) for name, s in plan.items() if all(type(n) is int for n in s)}
    by_axes = {name: axes for name, axes in plan.items() if name not in splits}
    fields["parameter_plan"] = splits
    if model.layout is not None or model.out_layout is not None or by_axes:
        fields |= _layouts(model, keys, mesh, findings)
        fields["parameter_layouts"] = _parameter_layouts(
            by_axes, fields.get("mesh"), (*keys, "parameter_plan"), findings
        )
    elif model.mesh is not None and findings.intact(keys):
        message = "`mesh` has no effect on a layer without a `layout`"
        findings.error((*keys, "mesh"), message, "remove it, or add a `layout`", at_key=True)
    return fields


def layout(
    operands: list[list[Any]],
    meshes: list[Mesh],
    keys: Keys,
    findings: Findings,
    lists: Container[int] = (),
) -> Layout:
    """`meshes` has one mesh for each operand. The operands at `lists` are lists of tensors."""
    is_known = _mesh_is_known(keys, findings)
    if not all(meshes):
        if is_known:
            fix = "name the device axes, such as `mesh: {dp: 2, mp: 4}`"
            findings.error(keys, f"`{keys[-1]}` needs a `mesh`", fix, at_key=True)
        return ()

    return tuple(
        tuple(tensor_axes(item, mesh, (*keys, i, j), findings) for j, item in enumerate(operand))
        if i in lists
        else tensor_axes(operand, mesh, (*keys, i), findings)
        for i, (operand, mesh) in enumerate(zip(operands, meshes, strict=False))
        if is_known
    )


def tensor_axes(entries: list[Any], mesh: Mesh, keys: Keys, findings: Findings) -> tuple[Any, ...]:
    return tuple(_axes(entry, mesh, (*keys, i), findings) for i, entry in enumerate(entries))


def _layouts(model: LayerModel, keys: Keys, mesh: Mesh, findings: Findings) -> dict[str, Any]:
    count = len(model.layout or ()) + len(model.out_layout or ())
    fields: dict[str, Any] = {}
    if isinstance(model.mesh, list):
        meshes = model.mesh
        fields["meshes"] = tuple(meshes)
        if len(meshes) != count and findings.intact(keys):
            message = f"`mesh` lists {len(meshes)}, but the layer has {counted(count, 'layout')}"
            findings.error((*keys, "mesh"), message, "give one for each operand, then each output")
    else:
        fields["mesh"] = model.mesh or mesh
        meshes = [fields["mesh"]] * count
    for name, strategy_key in _LAYOUT_KEYS.items():
        if (written := getattr(model, name)) is not None:
            lists = _list_operands(model, keys, findings) if name == "layout" else set()
            fields[name] = layout(written, meshes[: len(written)], (*keys, name), findings, lists)
            meshes = meshes[len(written) :]
            if getattr(model, strategy_key) is not None:
                message = f"layer `{keys[-1]}` has both `{strategy_key}` and `{name}`"
                findings.error((*keys, name), message, "keep one of them", at_key=True)
    return fields


def _list_operands(model: LayerModel, keys: Keys, findings: Findings) -> set[int]:
    args, operands = model.args or [], model.layout or []
    lists = list_operands(operands, [_is_list_of_names(arg) for arg in args])
    for index, (arg, operand) in enumerate(zip(args, operands, strict=False)):
        if lists and arg is None and operand not in ([], [[]]):  # MindSpore would ignore it
            message = f"this layout belongs to argument {index + 1}, which is `null`"
            fix = "write `[[]]` for each `null` argument, so that the layouts line up with `args`"
            findings.error((*keys, "layout", index), message, fix)
    return lists


def _is_list_of_names(arg: Any) -> bool:
    items = arg.get("list") if isinstance(arg, dict) else arg
    return isinstance(items, list) and any(isinstance(item, str) for item in items)


def _parameter_layouts(
    plan: dict[str, list[Any]], mesh: Mesh | None, keys: Keys, findings: Findings
) -> dict[str, tuple[Axes, ...]]:
    if not (plan and _mesh_is_known(keys, findings)):
        return {}
    if not mesh:
        message = "a `parameter_plan` has numbers of slices, or axes of the layer's one `mesh`"
        findings.error(keys, message, "write `{w: [4, 1]}`, or give one `mesh`", at_key=True)
        return {}
    return {
        name: tuple(_axes(entry, mesh, (*keys, name, i), findings) for i, entry in enumerate(axes))
        for name, axes in plan.items()
    }


def _mesh_is_known(keys: Keys, findings: Findings) -> bool:
    """Whether the case's mesh, and the mesh beside `keys`, were read without a mistake."""
    return findings.intact(("mesh",)) and findings.intact((*keys[:-1], "mesh"))


def _axes(entry: Any, mesh: Mesh, keys: Keys, findings: Findings) -> Axes:
    if not isinstance(entry, list):
        return _axis(entry, mesh, keys, findings)
    if not entry:  # MindSpore's compiler crashes on it
        findings.error(keys, "`[]` names no axis", "write `null` for a dimension that is not split")
    axes = [_axis(axis, mesh, (*keys, index), findings) for index, axis in enumerate(entry)]
    return tuple(axis or "None" for axis in axes)


def _axis(name: Any, mesh: Mesh, keys: Keys, findings: Findings) -> str | None:
    if name is None or name is UNKNOWN or name == "None":  # "None" is MindSpore's spelling
        return None
    if not isinstance(name, str):
        message = f"a layout has axis names and `null`, not {described(name)}"
        fix = f"the mesh has {quoted(mesh)}; numbers of slices go under `strategy`"
        findings.error(keys, message, fix)
        return None
    if name not in mesh:
        fix = findings.suggest(name, mesh, f"the mesh has {quoted(mesh)}")
        findings.error(keys, f"unknown mesh axis `{name}`", fix)
    return name
