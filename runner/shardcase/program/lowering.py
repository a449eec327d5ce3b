"""How a program's layers become Cells: stages, repeats, tied parameters and lazy inlining.

The builder in the worker and `export` both follow these decisions, so they give the same net.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from shardcase.program.edits import with_refs
from shardcase.program.model import Cell, Layer, Program, Ref, Value, refs

CELL_KINDS = ("cell", "nn", "import")
"""The kinds of layers that are Cells. Only a Cell can have a stage, or be recomputed as a whole."""


@dataclass(frozen=True)
class Use:
    """A cell as one layer uses it. The stages inside it depend on the stages of its inputs."""

    key: str | None
    """A key in `Program.cells`, or None for the main cell."""
    input_stages: tuple[int, ...] | None = None
    """None if the layers inside get no stage of their own."""
    first_stage: int = 0
    """The earliest stage for a layer inside that has no `stage` written."""

    @property
    def has_stages(self) -> bool:
        return self.input_stages is not None


def main_use(program: Program) -> Use:
    return Use(None, (0,) * len(program.main.inputs) if program.stages > 1 else None)


def used_cell(program: Program, use: Use) -> Cell:
    """The cell to build. Under `sens: input`, the last input is the step's and not the net's."""
    if use.key is not None:
        return program.cells[use.key]
    main = program.main
    return replace(main, inputs=main.inputs[:-1]) if program.sens == "input" else main


class StagePlanner:
    """Gives the layers of one cell their pipeline stages. Ask it in the order of evaluation.

    A layer without `stage` runs in the latest stage of its arguments.
    """

    def __init__(self, program: Program, use: Use) -> None:
        self._program, self._use = program, use
        self._cell = used_cell(program, use)
        self._stage_of = dict(zip(self._cell.inputs, use.input_stages or (), strict=False))

    def inner_use(self, copy: Layer) -> Use:
        """How this copy of a `cell` layer uses its cell."""
        if not (self._use.has_stages and _has_stages_inside(self._program, copy)):
            return Use(copy.target)
        written = copy.stage if isinstance(copy.stage, int) else 0
        return Use(copy.target, tuple(map(self._latest, copy.args)), written)

    def place(self, name: str, copy: Layer, inner_stage: int | None) -> int | None:
        """The stage to set on the Cell of this copy of a layer, or None to set none.

        `inner_stage` is the stage of the layer's output, if the layer sets stages inside itself.
        """
        if not self._use.has_stages:
            return None
        if inner_stage is not None:
            self._stage_of[name] = inner_stage
            return None
        inherited = max(self._use.first_stage, self._latest(copy.args))
        self._stage_of[name] = copy.stage if isinstance(copy.stage, int) else inherited
        return self._stage_of[name]

    def output_stage(self) -> int | None:
        """The stage of the cell's outputs once all layers are placed, or None without stages."""
        return self._latest(self._cell.outputs) if self._use.has_stages else None

    def _latest(self, value: Value) -> int:
        return max((self._stage_of.get(ref.name, 0) for ref in refs(value)), default=0)


def _has_stages_inside(program: Program, layer: Layer) -> bool:
    inside = program.cells[layer.target].layers.values() if layer.kind == "cell" else ()
    return any(each.stage is not None or _has_stages_inside(program, each) for each in inside)


def chained_copies(program: Program, name: str, layer: Layer) -> list[Layer]:
    """One layer for each copy of `repeat`. In their arguments, `name` is the copy before."""
    count = layer.repeat or 1
    stages = layer.stage if isinstance(layer.stage, tuple) else (layer.stage,) * count
    later = next_copy(program, layer, name) if count > 1 else layer
    return [replace(later if i else layer, stage=stage) for i, stage in enumerate(stages)]


def next_copy(program: Program, layer: Layer, previous: str) -> Layer:
    """The layer with the outputs of `previous` in place of its leading arguments.

    Only MindSpore can count the outputs of an `nn` or `import` layer. So `previous` is put before
    all their arguments, and the generated code replaces as many as there are outputs.
    """
    if layer.kind == "expr":
        first = next(refs(layer.args))
        return replace(layer, args=(with_refs(layer.args[0], {first: Ref(previous)}),))
    if layer.kind in ("nn", "import"):
        return replace(layer, args=(Ref(previous), *layer.args))
    count = output_count(program, layer)
    outputs = [Ref(previous, (index,) if count > 1 else ()) for index in range(count)]
    return replace(layer, args=(*outputs, *layer.args[count:])[: len(layer.args)])


def output_count(program: Program, layer: Layer) -> int:
    """How many leading arguments of the next copy the outputs of this layer replace."""
    return len(program.cells[layer.target].outputs) if layer.kind == "cell" else 1


def tied_parameters(cell: Cell, groups: Iterable[Iterable[Layer]]) -> set[str]:
    """The parameters that several groups of layers use, where each group becomes one Cell.

    A pipeline can send a parameter to a second stage only if both Cells get it as an argument.
    """
    users = Counter[str]()
    for group in groups:
        users.update({ref.name for layer in group for ref in refs(layer.args)})
    return {name for name in cell.params if users[name] > 1}


def inlines_net_lazily(program: Program) -> bool:
    """MindSpore interleaves a pipeline, or reuses cells in it, only if the whole net is lazy."""
    interleaved = program.parallel.get("pipeline_config", {}).get("pipeline_interleave")
    reuses = interleaved or any(cell.lazy_inline for cell in program.cells.values())
    return program.main.lazy_inline or bool(program.stages > 1 and reuses)


def gathers_outputs(program: Program) -> bool:
    """Whether the compiler gathers the slices of the net's outputs on every rank."""
    return program.auto_parallel and program.step == "forward" and not program.training
