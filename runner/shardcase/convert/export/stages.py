"""The pipeline stage of every layer of a cell, since a script has to state them all."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from shardcase.program.lowering import (
    CELL_KINDS,
    StagePlanner,
    Use,
    chained_copies,
    next_copy,
    used_cell,
)
from shardcase.program.model import Layer, Program
from shardcase.program.paths import copy_path
from shardcase.protocol import encode


@dataclass(frozen=True)
class StagedLayer:
    name: str
    layer: Layer
    stages: tuple[int | None, ...]
    """The stage of each copy, or None for a copy that gets no stage."""
    uses: tuple[Use, ...]
    """How each copy of a `cell` layer uses its cell."""


class Stages:
    def __init__(self, program: Program, last_stages: Mapping[str, int]) -> None:
        self._program, self._last_stages = program, last_stages
        self._known: dict[Use, tuple[list[StagedLayer], int | None]] = {}

    def layers(self, use: Use) -> list[StagedLayer]:
        return self._placed(use)[0]

    def _placed(self, use: Use) -> tuple[list[StagedLayer], int | None]:
        """The cell's layers, and the stage of its output."""
        cell = used_cell(self._program, use)
        key = Use(use.key) if cell.shared else use  # one instance: its first use decides
        if key not in self._known:
            planner = StagePlanner(self._program, use)
            layers = [self._place(*named, planner) for named in self._unrolled(cell.layers)]
            self._known[key] = layers, planner.output_stage()
        return self._known[key]

    def _place(self, name: str, layer: Layer, planner: StagePlanner) -> StagedLayer:
        stages, uses = [], []
        inner_stage = self._last_stages.get(encode(layer)) if layer.kind == "import" else None
        for copy in chained_copies(self._program, name, layer):
            if layer.kind == "cell":
                uses.append(planner.inner_use(copy))
                inner_stage = self._placed(uses[-1])[1]
            stages.append(planner.place(name, copy, inner_stage))
        return StagedLayer(name, layer, tuple(stages), tuple(uses))

    def _unrolled(self, layers: Mapping[str, Layer]) -> Iterator[tuple[str, Layer]]:
        """A loop over a primitive can't cross stages, so each such copy becomes a layer."""
        for name, layer in layers.items():
            if layer.kind in CELL_KINDS or not isinstance(layer.stage, tuple):
                yield name, layer
                continue
            names = [*(copy_path(name, layer.repeat, i) for i in range(len(layer.stage) - 1)), name]
            for copy, stage in enumerate(layer.stage):
                one = next_copy(self._program, layer, names[copy - 1]) if copy else layer
                yield names[copy], replace(one, stage=stage, repeat=None)
