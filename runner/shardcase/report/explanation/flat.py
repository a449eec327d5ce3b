"""A net as one list of layers, named by the paths that plans use, with what each layer takes."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from shardcase.program.paths import copy_paths, longest_prefix
from shardcase.report.net import Net, NetCell, NetLayer, NetTensor

# Far beyond what a case file may hold; they stop an edited report whose cells contain themselves.
_DEEPEST = 100
_MOST_LAYERS = 200_000

_Sources = tuple[str, ...]
"""The layers and tensors that a value comes from: several for a tuple."""


@dataclass(frozen=True)
class UsedValue:
    """A value that a layer takes."""

    name: str
    """The name that stands in `args`."""
    source: str
    output: int = 0


@dataclass(frozen=True)
class FlatLayer:
    written: NetLayer
    args: tuple[tuple[UsedValue, ...], ...]

    @property
    def uses(self) -> Iterator[UsedValue]:
        return (use for argument in self.args for use in argument)


@dataclass
class FlatNet:
    tensors: dict[str, NetTensor] = field(default_factory=dict)
    layers: dict[str, FlatLayer] = field(default_factory=dict)
    outputs: _Sources = ()
    first_users: dict[str, str] = field(default_factory=dict)
    operators_meant: dict[tuple[str | None, str | None], str] = field(default_factory=dict)
    """In code: for a Cell and a Python line, the one operator in the Cell that they can mean."""
    opened: int = 0
    """How many layers were visited, `cell` layers included."""

    def owner(self, path: str | None) -> str | None:
        """The layer that a path lies in; for a tensor, the first layer that uses it."""
        if path in self.tensors:
            return self.first_users.get(path)
        return longest_prefix(path or "", self.layers)

    def is_plain(self, path: str) -> bool:
        """Whether the path names an input or a constant that is not a tensor."""
        return path in self.tensors and self.tensors[path].shape is None


def flatten(net: Net) -> FlatNet:
    flat = FlatNet()
    flat.outputs = _joined(_open(net, net.main, "", [], flat))
    for path, layer in flat.layers.items():
        for use in layer.uses:
            flat.first_users.setdefault(use.source, path)
    return flat


def _open(
    net: Net, cell: NetCell, prefix: str, arguments: list[_Sources], flat: FlatNet
) -> list[_Sources]:
    """Adds a cell's layers to `flat`, and returns where each of its outputs comes from."""
    values = {name: [sources] for name, sources in zip(cell.inputs, arguments, strict=False)}
    for name, tensor in cell.tensors.items():
        flat.tensors[prefix + name] = tensor
        values[name] = [(prefix + name,)]
    for name, layer in cell.layers.items():
        args = [tuple(use for ref in refs for use in _uses(ref, values)) for refs in layer.args]
        for path in copy_paths(prefix + name, layer.repeat):
            flat.opened += 1
            if flat.opened > _MOST_LAYERS:
                break
            if layer.kind == "cell" and layer.target in net.cells and path.count(".") < _DEEPEST:
                inputs = [tuple(use.source for use in argument) for argument in args]
                values[name] = _open(net, net.cells[layer.target], f"{path}.", inputs, flat)
            else:
                flat.layers[path] = FlatLayer(layer, tuple(args))
                values[name] = [(path,)]
            handed_on = [tuple(UsedValue(name, each) for each in output) for output in values[name]]
            args[: len(handed_on)] = handed_on
    return [tuple(use.source for use in _uses(ref, values)) for ref in cell.outputs]


def _uses(ref: str, values: dict[str, list[_Sources]]) -> list[UsedValue]:
    name, index = ref, None
    while name and name not in values:  # a name may hold dots itself
        name, _, last = name.rpartition(".")
        index = int(last) if last.isdecimal() and len(last) < 10 else None
    outputs = values.get(name, [])
    if index is not None and len(outputs) > 1:  # one of a cell's outputs
        outputs, index = outputs[index : index + 1], None
    return [UsedValue(ref, source, index or 0) for source in _joined(outputs)]


def _joined(outputs: list[_Sources]) -> _Sources:
    return tuple(source for sources in outputs for source in sources)
