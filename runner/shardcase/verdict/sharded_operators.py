"""The operators in a case's plans, each with its layer and with how it was sharded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shardcase.program.model import Layer, Program, Strategy, refs
from shardcase.program.paths import cell_of, layers_by_path, prefixes
from shardcase.protocol.plan import Collective, LayerPlan, Operand, Plan


@dataclass(frozen=True)
class Operator:
    path: str
    """The path of an `op` layer, or of a primitive inside another kind of layer."""
    layer_path: str
    layer: Layer
    plan: LayerPlan
    strategy: Strategy
    """The applied strategy, or an empty one if the compiler does not show it."""
    collectives: tuple[Collective, ...]
    """The collectives of its layer in the forward pass."""
    program: Program

    @property
    def op(self) -> str:
        return self.plan.op

    @property
    def reduces_a_split_axis(self) -> bool:
        operands = (*self.plan.inputs[:1], *self.plan.outputs[:1])
        if len(operands) == 2 and all(operand.axes is not None for operand in operands):
            return bool(self.splitting_axes(operands[0]) - self.splitting_axes(operands[1]))
        return any(collective.op == "AllReduce" for collective in self.collectives)

    def splitting_axes(self, operand: Operand) -> set[int]:
        """The axes of the device matrix that cut the operand into more than one slice."""
        matrix = self.plan.device_matrix or ()
        return {axis for axes in operand.axes or () for axis in axes if matrix[axis] > 1}

    def output_is_used(self, index: int) -> bool | None:
        """Whether the net uses that output, or None if the case does not show it."""
        if self.layer.kind != "op" or self.layer.repeat:
            return None
        cell = cell_of(self.program, self.layer)
        name = next(name for name, layer in cell.layers.items() if layer is self.layer)
        args = tuple(layer.args for layer in cell.layers.values())
        uses = (ref for ref in refs((args, cell.outputs)) if ref.name == name)
        return any(ref.index[:1] in ((), (index,)) for ref in uses)


def operators(program: Program, plans: Sequence[Plan]) -> Iterator[Operator]:
    """Each operator once, from the plan of the first rank that has it."""
    layers = layers_by_path(program)
    seen: set[str] = set()
    for plan in plans:
        forward: dict[str | None, list[Collective]] = {}
        for collective in plan.collectives:
            if collective.direction == "forward":
                forward.setdefault(collective.layer, []).append(collective)
        for path, layer_plan in plan.layers.items():
            if path in seen:
                continue
            seen.add(path)
            collectives: tuple[Collective, ...] = ()
            for prefix in prefixes(path):
                collectives += tuple(forward.get(prefix, ()))
                if layer := layers.get(prefix):
                    strategy = plan.strategies.get(path, ())
                    yield Operator(path, prefix, layer, layer_plan, strategy, collectives, program)
                    break
