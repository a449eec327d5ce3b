"""A case's plans, looked up by layer: its stage, its devices, and how its operands are split."""

from dataclasses import dataclass

from shardcase.program.model import Shape, Strategy
from shardcase.protocol.plan import LayerPlan, Plan
from shardcase.report.explanation.flat import FlatNet, UsedValue, flatten
from shardcase.report.explanation.grid import Devices
from shardcase.report.net import Net


@dataclass(frozen=True)
class Placed:
    """An operator that the compiler saw: a layer, or a primitive inside one."""

    stage: int
    plan: LayerPlan | None
    strategy: Strategy | None
    devices: Devices | None


class Placement:
    def __init__(self, net: Net, plans: tuple[Plan, ...]) -> None:
        self.net = net
        self.plans = plans
        self.flat: FlatNet = flatten(net)
        self.stage_size = max(net.devices // max(net.stages, 1), 1)
        self.operators: dict[str, Placed] = {}
        for plan in plans:
            for path in {**plan.layers, **plan.strategies}:
                if path not in self.operators:
                    self.operators[path] = self._placed(plan, path)
        self.parts: dict[str, list[str]] = {}
        """The primitives inside each layer that has several, such as an `nn` layer."""
        for path in self.operators:
            if path not in self.flat.layers and (owner := self.flat.owner(path)):
                self.parts.setdefault(owner, []).append(path)

    def _placed(self, plan: Plan, path: str) -> Placed:
        stage, layer = self.stage(plan.rank), plan.layers.get(path)
        devices = Devices.of(layer, stage * self.stage_size, self.stage_size) if layer else None
        return Placed(stage, layer, plan.strategies.get(path), devices)

    def stage(self, rank: int) -> int:
        return rank // self.stage_size

    def stage_of(self, path: str) -> int | None:
        """The layer's stage, or None if no rank of that stage was compiled."""
        placed = self.operators.get(self.parts.get(path, [path])[0])
        return placed.stage if placed else None

    def home(self, path: str | None) -> str | None:
        """The layer, or primitive inside one, under which to show the collectives of a path."""
        owner = self.flat.owner(path)
        if path is None or owner is None or path in self.flat.tensors:
            return owner
        for cell in (path, path.rpartition(".")[0]):  # it may be an inner Cell or its parameter
            inside = [x for x in self.parts.get(owner, ()) if f"{x}.".startswith(f"{cell}.")]
            if inside:
                return inside[0] if len(inside) == 1 else owner
        return owner

    def operands(self, path: str) -> list[UsedValue | None]:
        """The case's value for each tensor that an operator takes, or None if that is unclear."""
        placed, layer = self.operators.get(path), self.flat.layers.get(path)
        wanted = len(placed.plan.inputs) if placed and placed.plan else None
        if layer is None:
            return [None] * (wanted or 0)
        named = [[use for use in uses if not self.flat.is_plain(use.source)] for uses in layer.args]
        only_names: list[UsedValue | None] = [use for uses in named for use in uses]
        # A number that is written in `args` may have become a tensor.
        with_numbers = [use for uses in named for use in (uses or (None,))]
        if wanted in (None, len(only_names)):
            return only_names
        return with_numbers if wanted == len(with_numbers) else [None] * (wanted or 0)

    def input_split(self, path: str, index: int) -> Shape | None:
        """How an operand is split. The tensor map counts first: Tile's strategy is its output's."""
        placed = self.operators.get(path)
        if placed is None:
            return None
        operand = placed.plan.inputs[index] if placed.plan else None
        if operand and placed.devices and (split := placed.devices.split(operand)) is not None:
            return split
        if placed.strategy and index < len(placed.strategy):
            counts = placed.strategy[index]
            return counts if operand is None or len(counts) == len(operand.shape) else None
        return None

    def output_split(self, path: str, index: int = 0) -> Shape | None:
        placed = self.operators.get(path)
        if placed and placed.plan and placed.devices and index < len(placed.plan.outputs):
            return placed.devices.split(placed.plan.outputs[index])
        return None

    def operands_from(self, path: str, source: str) -> list[tuple[int, int]]:
        """The operands that may come from `source`, each as its index and that of the output."""
        named = [(index, use) for index, use in enumerate(self.operands(path)) if use]
        if named:
            owner = source if source in self.flat.tensors else self.flat.owner(source)
            return [(index, use.output) for index, use in named if use.source == owner]
        # Inside a layer operands have no names, so they are matched by their shapes.
        user, producer = (self.operators.get(each) for each in (path, source))
        if not (user and user.plan and producer and producer.plan and producer.plan.outputs):
            return []
        shape = producer.plan.outputs[0].shape
        return [(index, 0) for index, each in enumerate(user.plan.inputs) if each.shape == shape]
