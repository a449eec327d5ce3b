"""A plan: what the compiler made of a case, for one rank. Names are the user's paths."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from shardcase.codec import Message
from shardcase.program.model import Shape, Strategy

COLLECTIVES = (
    "AllGather",
    "AllGatherMatmul",
    "AllGatherV",
    "AllReduce",
    "AlltoAll",
    "AlltoAllV",
    "AlltoAllVC",
    "Barrier",
    "BatchISendIRecv",
    "Broadcast",
    "CollectiveGather",
    "CollectiveScatter",
    "MatmulAllReduceAddRmsNorm",
    "MatmulReduceScatter",
    "NeighborExchange",
    "NeighborExchangeV2",
    "NeighborExchangeV2Grad",
    "Receive",
    "Reduce",
    "ReduceScatter",
    "ReduceScatterV",
    "Send",
)

ANY_PART = ".*"
"""After the path of an `nn` or `import` layer: that layer, or any Cell inside it."""

Uncounted = Literal[
    "dynamic_shape",
    "computed_splits",
    "wrong_splits",
    "not_in_group",
    "unknown_type",
    "unknown_operator",
]
WHY_UNCOUNTED: dict[Uncounted | None, str] = {
    "dynamic_shape": "a shape is only known when the step runs",
    "computed_splits": "the split sizes are only known when the step runs",
    "wrong_splits": "the split sizes do not fit the number of ranks in the group",
    "not_in_group": "this rank is not in the group",
    "unknown_type": "shardcase does not know the size of the operand's type",
    "unknown_operator": "shardcase does not know what the operator sends",
    None: "the plan does not say why",
}


@dataclass(frozen=True)
class Collective(Message):
    op: str
    ranks: tuple[int, ...]
    bytes: int | None
    """What this rank sends in one execution. None if that can't be counted."""
    direction: Literal["forward", "backward"]
    layer: str | None
    """The layer or parameter that caused it."""
    role: str = "other"
    """Why it is there; docs/plans.md lists the roles."""
    shape: Shape = ()
    """Of what this rank contributes; -1 is a dynamic dimension."""
    dtype: str = ""
    source: str | None = None
    """For a redistribution, the layer, input or parameter whose value is moved."""
    uncounted: Uncounted | None = None
    """Why `bytes` is None."""
    possible_layers: tuple[str, ...] = ()
    """If the graph does not tell which of several layers caused it, those layers. See ANY_PART.

    `layer` is then the layer around them all, if there is one.
    """


def count_by_op(collectives: Iterable[Collective]) -> dict[str, int]:
    """How many collectives there are of each kind, in alphabetical order."""
    return dict(sorted(Counter(collective.op for collective in collectives).items()))


@dataclass(frozen=True)
class Operand(Message):
    """A tensor that enters or leaves a layer, and how it lies on the devices."""

    shape: Shape
    """Global; -1 is a dynamic dimension."""
    dtype: str
    axes: tuple[tuple[int, ...], ...] | None = None
    """For each dimension, the axes of the device matrix that split it, major first."""
    parameter: str | None = None
    """The path of the parameter that it is."""


@dataclass(frozen=True)
class LayerPlan(Message):
    op: str
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    device_matrix: Shape | None = None
    """A stage's ranks fill it in row-major order. None where the compiler does not show it."""


@dataclass(frozen=True)
class Plan(Message):
    rank: int
    strategies: dict[str, Strategy] = field(default_factory=dict)
    slices: dict[str, Shape | None] = field(default_factory=dict)
    """None for a parameter that this rank does not hold."""
    collectives: tuple[Collective, ...] = ()
    """One entry for each execution in one step, in the graph's order."""
    comm_bytes: int | None = 0
    param_bytes: int = 0
    layers: dict[str, LayerPlan] = field(default_factory=dict)
    unknown_collectives: tuple[Collective, ...] = ()
    """Nodes that communicate in a way that we don't know. With one, `comm_bytes` is None."""
    unscoped_layers: tuple[str, ...] = ()
    """If an operator has lost its scope, the layers that may own it. Its strategy is missing."""

    @property
    def communication(self) -> tuple[Collective, ...]:
        """All that communicates, known or not."""
        return self.collectives + self.unknown_collectives
