"""Strategies and layouts. Whether they fit their operator is for the compiler to say."""

from typing import Any

from shardcase.case.case import Keys
from shardcase.case.findings import UNKNOWN, Findings, described, listed
from shardcase.protocol.program import Axes, Layout, Strategy


def strategy(splits: list[list[int]]) -> Strategy:
    return tuple(map(tuple, splits))


def layout(
    operands: list[list[Any]], mesh: dict[str, int], keys: Keys, findings: Findings
) -> Layout:
    if not mesh:
        if findings.intact(("mesh",)) and findings.intact((*keys[:-1], "mesh")):
            fix = "name the device axes, such as `mesh: {dp: 2, mp: 4}`"
            findings.error(keys, f"`{keys[-1]}` needs a `mesh`", fix, at_key=True)
        return ()
    return tuple(
        tuple(_axes(entry, mesh, (*keys, i, j), findings) for j, entry in enumerate(operand))
        for i, operand in enumerate(operands)
    )


def _axes(entry: Any, mesh: dict[str, int], keys: Keys, findings: Findings) -> Axes:
    if not isinstance(entry, list):
        return _axis(entry, mesh, keys, findings)
    if not entry:  # MindSpore's compiler crashes on it
        findings.error(keys, "`[]` names no axis", "write `null` for a dimension that is not split")
    axes = [_axis(axis, mesh, (*keys, index), findings) for index, axis in enumerate(entry)]
    return tuple(axis or "None" for axis in axes)


def _axis(name: Any, mesh: dict[str, int], keys: Keys, findings: Findings) -> str | None:
    if name is None or name is UNKNOWN or name == "None":  # "None" is MindSpore's spelling
        return None
    axes = f"the mesh has {listed(mesh)}"
    if not isinstance(name, str):
        message = f"a layout has axis names and `null`, not {described(name)}"
        findings.error(keys, message, f"{axes}; numbers of slices go under `strategy`")
        return None
    if name not in mesh and findings.intact(("mesh",)) and findings.intact((*keys[:-3], "mesh")):
        findings.error(keys, f"unknown mesh axis `{name}`", findings.suggest(name, mesh, axes))
    return name
