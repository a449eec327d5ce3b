"""A case's plans, looked up by layer: its stage, its devices, and how its operands are split."""

import copy
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from shardcase.program.model import Shape, Strategy
from shardcase.protocol.plan import Collective, LayerPlan, Plan
from shardcase.report.explanation.flat import FlatNet, UsedValue, flatten
from shardcase.report.explanation.from_plans import net_from_plans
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
        self.plans = self._all_plans = plans
        self.flat: FlatNet = net_from_plans(plans) if net.is_code else flatten(net)
        self.own_layers = list(self.flat.layers)
        """The layers to show: all, or after `of_rank` those of the rank's stage."""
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

    def of_rank(self, plan: Plan) -> "Placement":
        """The part of one compiled rank. Its causes can still speak of other stages' layers."""
        if len(self.plans) == 1 and self.net.stages == 1:
            return self
        if self.net.is_code:
            return Placement(self.net, (plan,))
        part = copy.copy(self)
        part.plans = (plan,)
        if self.net.stages > 1:
            stage = self.stage(plan.rank)
            part.own_layers = [path for path, each in self._stages.items() if each == stage]
        return part

    @cached_property
    def _stages(self) -> dict[str, int | None]:
        """If no stage is missing, a layer without an operator counts to the layer before it."""
        complete = len({self.stage(plan.rank) for plan in self.plans}) >= self.net.stages
        stages: dict[str, int | None] = {}
        last = 0
        for path in self.flat.layers:
            stage = self.stage_of(path)
            last = last if stage is None else stage
            stages[path] = last if complete else stage
        return stages

    def _placed(self, plan: Plan, path: str) -> Placed:
        stage, layer = self.stage(plan.rank), plan.layers.get(path)
        devices = Devices.of(layer, stage * self.stage_size, self.stage_size) if layer else None
        return Placed(stage, layer, plan.strategies.get(path), devices)

    def stage(self, rank: int) -> int:
        return rank // self.stage_size

    def stage_of_peer(self, collective: Collective, rank: int) -> int:
        """The stage at the other end of a Send or a Receive."""
        return self.stage(next((peer for peer in collective.ranks if peer != rank), rank))

    def stage_of(self, path: str) -> int | None:
        """The layer's stage, or None if no rank of that stage was compiled."""
        placed = self.operators.get(self.parts.get(path, [path])[0])
        return placed.stage if placed else None

    @cached_property
    def stages_in_code(self) -> dict[str, list[int]]:
        """The stages of each layer of a script or config. The optimizer, say, runs in all."""
        found: dict[str, dict[int, None]] = defaultdict(dict)
        for plan in self.plans if self.net.is_code else ():
            for path in (*plan.layers, *map(self.home, plan.communication)):
                found[path or ""][self.stage(plan.rank)] = None
        return {path: sorted(stages) for path, stages in found.items()}

    def op_of(self, path: str) -> str:
        placed = self.operators.get(path)
        return placed.plan.op if placed and placed.plan else ""

    def line_of(self, path: str) -> str:
        placed = self.operators.get(path)
        return (placed.plan.line or "") if placed and placed.plan else ""

    def has_no_strategy(self, path: str) -> bool:
        """Whether it is known that neither the case nor the code gave the operator a strategy."""
        placed, layer = self.operators.get(path), self.flat.layers.get(path)
        if placed is None or placed.plan is None:
            return False
        if layer and layer.written.kind == "op" and not self.net.is_code:
            return layer.written.strategy is None and layer.written.layout is None
        return placed.plan.written == ()

    @cached_property
    def sources(self) -> dict[str, tuple[str, ...]]:
        """The operators that feed each operator."""
        return {path: each.plan.sources for path, each in self.operators.items() if each.plan}

    @cached_property
    def users(self) -> dict[str, tuple[str, ...]]:
        users: dict[str, tuple[str, ...]] = defaultdict(tuple)
        for path, sources in self.sources.items():
            for source in sources:
                users[source] += (path,)
        return users

    @cached_property
    def stored(self) -> dict[str, Shape]:
        """The slice of each parameter, from the first compiled rank that holds it."""
        held = (item for plan in reversed(self._all_plans) for item in plan.slices.items())
        return {path: shape for path, shape in held if shape is not None}

    @cached_property
    def optimizer_parts(self) -> dict[str, int]:
        """Among how many ranks the parallel optimizer divides each parameter that it divides."""
        return {
            each.layer: len(each.ranks)
            for plan in self._all_plans
            for each in plan.collectives
            if each.role == "parallel_optimizer" and each.op == "AllGather" and each.layer
        }

    def home(self, collective: Collective) -> str | None:
        """The layer, or primitive inside one, under which to show a collective."""
        path = collective.layer
        if meant := self.flat.operators_meant.get((path, collective.line)):
            return meant
        owner = self.flat.owner(path)
        if path is None or owner is None or path in self.flat.tensors:
            return owner
        for cell in (path, path.rpartition(".")[0]):  # it may be an inner Cell or its parameter
            inside = [x for x in self.parts.get(owner, ()) if f"{x}.".startswith(f"{cell}.")]
            if inside:
                return inside[0] if len(inside) == 1 else owner
        return owner

    def producer(self, move: Collective) -> str | None:
        """Whose value a redistribution moves. For a Cell in code, the operator that gives it."""
        feeding = self.sources.get(self.home(move) or "", ()) if self.net.is_code else ()
        inside = [path for path in feeding if path.startswith(f"{move.source}.")]
        return inside[0] if len(inside) == 1 else move.source

    def operands(self, path: str) -> list[UsedValue | None]:
        """The case's value for each tensor that an operator takes, or None if that is unclear."""
        placed, layer = self.operators.get(path), self.flat.layers.get(path)
        wanted = len(placed.plan.inputs) if placed and placed.plan else None
        if layer is None or self.net.is_code:
            inputs = placed.plan.inputs if placed and placed.plan else ()
            return [UsedValue(x.parameter, x.parameter) if x.parameter else None for x in inputs]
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
        uses = list(enumerate(self.operands(path)))
        owner = source if source in self.flat.tensors else self.flat.owner(source)
        if found := [(n, use.output) for n, use in uses if use and use.source in (source, owner)]:
            return found
        # Inside a layer only parameters have names, so other operands are matched by their shapes.
        user, producer = (self.operators.get(each) for each in (path, source))
        if not (user and user.plan and producer and producer.plan and producer.plan.outputs):
            return []
        shape = producer.plan.outputs[0].shape
        return [(n, 0) for n, use in uses if use is None and user.plan.inputs[n].shape == shape]
