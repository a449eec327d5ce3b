"""Which paths a case has before it is compiled, and where in its file each one is written."""

from collections.abc import Container
from dataclasses import dataclass, field

from shardcase.problem import Keys
from shardcase.program.model import Cell, Program
from shardcase.program.paths import is_wildcard, layer_copies, longest_prefix, may_lie_inside


@dataclass
class Paths:
    """What a program holds, as far as that is known without MindSpore."""

    layers: dict[str, None] = field(default_factory=dict)
    params: dict[str, None] = field(default_factory=dict)
    others: dict[str, None] = field(default_factory=dict)
    """Inputs, constants, and layers that only hold other layers."""
    opaque: dict[str, None] = field(default_factory=dict)
    """Layers that hold operators and parameters which only a compile shows."""

    def may_be_inside(self, pattern: str) -> bool:
        """Whether the pattern could match something inside an opaque layer."""
        if not is_wildcard(pattern):
            return longest_prefix(pattern.rpartition(".")[0], self.opaque) is not None
        return any(may_lie_inside(pattern, path) for path in self.opaque)


def paths_of(program: Program) -> Paths:
    paths = Paths(others=dict.fromkeys(program.inputs))

    def add_tensors(cell: Cell, prefix: str) -> None:
        paths.params.update((prefix + name, None) for name in cell.params)
        paths.others.update((prefix + name, None) for name in cell.consts)

    add_tensors(program.main, "")
    for path, layer, _, _ in layer_copies(program):
        paths.others[path.rpartition(".")[0] if layer.repeat else path] = None
        (paths.others if layer.kind == "cell" else paths.layers)[path] = None
        if layer.kind == "cell":
            add_tensors(program.cells[layer.target], f"{path}.")
        elif layer.kind != "op":
            paths.opaque[path] = None
    return paths


def keys_of_path(program: Program, path: str) -> Keys:
    """Where the layer, parameter, constant or input at `path` is written."""
    cell = program.main
    keys: Keys = ()
    if program.calls:  # with no main net, a path starts at a called cell
        name, path = _split(path, program.cells)
        if name is None:
            return ()
        cell = program.cells[name]
        keys = ("cells", cell.name)
    return _keys_within(program, cell, keys, path) or keys


def _keys_within(program: Program, cell: Cell, keys: Keys, path: str) -> Keys:
    for section, names in (("params", cell.params), ("consts", cell.consts)):
        if path in names:
            return (*keys, section, path)
    if path in cell.inputs:
        return (*keys, "inputs", cell.inputs.index(path) if keys else path)
    name, rest = _split(path, cell.layers)
    if name is None:
        return ()
    layer = cell.layers[name]
    copy, _, after_copy = rest.partition(".")
    if layer.repeat and (copy == "*" or copy.isdigit()):
        rest = after_copy
    inside: Keys = ()
    if layer.kind == "cell" and rest:
        inner = program.cells[layer.target]
        inside = _keys_within(program, inner, ("cells", inner.name), rest)
    return inside or (*keys, "layers", name)


def _split(path: str, names: Container[str]) -> tuple[str | None, str]:
    """The longest name that the path starts with, and the rest."""
    name = longest_prefix(path, names)
    return name, path[len(name or "") + 1 :]
