"""Each layer's pipeline stage, worked out, since a script has to state them all."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from shardcase.program.model import Cell, Layer, Operation, Program, Ref, Value, refs
from shardcase.protocol import encode

CELL_KINDS = ("cell", "nn", "import")
"""The layers that are Cells. Only a Cell can have a stage, or be recomputed as a whole."""


@dataclass(frozen=True)
class Use:
    """A cell as one layer uses it. With stages inside, those depend on what it is given."""

    key: str | None
    """None for the main cell."""
    input_stages: tuple[int, ...] | None = None
    floor: int = 0


@dataclass(frozen=True)
class Placed:
    name: str
    layer: Layer
    stages: tuple[int | None, ...]
    """For each copy. None where it gets none."""
    uses: tuple[Use, ...]
    """For each copy of a `cell` layer."""


class Stages:
    def __init__(self, program: Program, last_stages: Mapping[str, int]) -> None:
        self._program, self._last_stages = program, last_stages
        self._known: dict[Use, tuple[list[Placed], int]] = {}

    @property
    def main(self) -> Use:
        program = self._program
        return Use(None, (0,) * len(program.main.inputs) if program.stages > 1 else None)

    def cell(self, use: Use) -> Cell:
        return self._program.main if use.key is None else self._program.cells[use.key]

    def layers(self, use: Use) -> list[Placed]:
        return self._placed(use)[0]

    def _placed(self, use: Use) -> tuple[list[Placed], int]:
        if use not in self._known:
            cell = self.cell(use)
            ready = dict(zip(cell.inputs, use.input_stages or (), strict=False))
            layers = [self._place(name, layer, use, ready) for name, layer in _unrolled(cell)]
            self._known[use] = layers, _latest(cell.outputs, ready)
        return self._known[use]

    def _place(self, name: str, layer: Layer, use: Use, ready: dict[str, int]) -> Placed:
        """Also notes in `ready` the stage in which the layer's result is."""
        stages: list[int | None] = []
        uses = []
        for copy in range(layer.repeat or 1):
            args = layer.args if copy == 0 else self._later_args(name, layer)
            written = layer.stage[copy] if isinstance(layer.stage, tuple) else layer.stage
            stage = max(use.floor, _latest(args, ready)) if written is None else written
            inner, inside = Use(layer.target), None
            if use.input_stages is not None and layer.kind == "import":
                inside = self._last_stages.get(encode(layer))
            elif use.input_stages is not None and self._has_stages(layer):
                given = tuple(_latest(argument, ready) for argument in args)
                inner = Use(layer.target, given, written or 0)
                inside = self._placed(inner)[1]
            stages.append(stage if use.input_stages is not None and inside is None else None)
            uses += [inner] if layer.kind == "cell" else []
            ready[name] = stage if inside is None else inside
        return Placed(name, layer, tuple(stages), tuple(uses))

    def _later_args(self, name: str, layer: Layer) -> tuple[Value, ...]:
        count = len(self._program.cells[layer.target].outputs) if layer.kind == "cell" else 1
        return (*[Ref(name)] * count, *layer.args[count:])[: len(layer.args)]

    def _has_stages(self, layer: Layer) -> bool:
        inside = self._program.cells[layer.target].layers.values() if layer.kind == "cell" else ()
        return any(each.stage is not None or self._has_stages(each) for each in inside)


def continued(layer: Layer, previous: Ref) -> Layer:
    """An `op`, `fn` or `expr` layer under `repeat`, working on the copy before."""
    if layer.kind != "expr":
        return replace(layer, args=(previous, *layer.args[1:])[: len(layer.args)])
    first = next(refs(layer.args))

    def renamed(value: Any) -> Any:
        if isinstance(value, Operation):
            return replace(value, operands=renamed(value.operands))
        if isinstance(value, tuple):
            return tuple(map(renamed, value))
        return previous if value == first else value

    return replace(layer, args=renamed(layer.args))


def _unrolled(cell: Cell) -> Iterator[tuple[str, Layer]]:
    """A loop over a primitive can't cross stages."""
    for name, layer in cell.layers.items():
        if layer.kind in CELL_KINDS or not isinstance(layer.stage, tuple):
            yield name, layer
            continue
        names = [*(f"{name}.{copy}" for copy in range(len(layer.stage) - 1)), name]
        for copy, stage in enumerate(layer.stage):
            one = continued(layer, Ref(names[copy - 1])) if copy else layer
            yield names[copy], replace(one, stage=stage, repeat=None)


def _latest(value: Value, ready: Mapping[str, int]) -> int:
    return max((ready.get(ref.name, 0) for ref in refs(value)), default=0)
