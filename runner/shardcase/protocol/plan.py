"""A plan: what the compiler made of a case, for one rank. Names are the user's paths."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from shardcase.codec import Message
from shardcase.program.model import Shape, Strategy
from shardcase.protocol.costs import Memory, Work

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

Role = Literal[
    "redistribution",
    "partial_result",
    "operator",
    "output",
    "gradient",
    "parallel_optimizer",
    "pipeline",
    "written",
    "other",
]

ANY_PART = ".*"
"""A suffix for the path of an `nn` or `import` layer. It means the layer or any Cell in it."""

Uncounted = Literal[
    "dynamic_shape",
    "computed_splits",
    "wrong_splits",
    "not_in_group",
    "unknown_type",
    "unknown_operator",
    "in_a_loop",
]
WHY_UNCOUNTED: dict[Uncounted | None, str] = {
    "dynamic_shape": "a shape is only known when the step runs",
    "computed_splits": "the split sizes are only known when the step runs",
    "wrong_splits": "the split sizes do not fit the number of ranks in the group",
    "not_in_group": "this rank is not in the group",
    "unknown_type": "shardcase does not know the size of the operand's type",
    "unknown_operator": "shardcase does not know what the operator sends",
    "in_a_loop": "a collective is in a loop, whose rounds are only known when the step runs",
    None: "the plan does not say why",
}


@dataclass(frozen=True)
class Collective(Message):
    op: str
    ranks: tuple[int, ...]
    bytes: int | None
    """What this rank sends in one execution. It is None if it can't be counted."""
    direction: Literal["forward", "backward"]
    layer: str | None
    """The layer or parameter that caused it."""
    role: str = "other"
    """Why the compiler added it; docs/plans.md lists the roles."""
    shape: Shape = ()
    """The shape of the tensor that this rank contributes; -1 is a dynamic dimension."""
    dtype: str = ""
    source: str | None = None
    """For a redistribution, the layer, input or parameter whose value is moved."""
    uncounted: Uncounted | None = None
    """Why `bytes` is None."""
    possible_layers: tuple[str, ...] = ()
    """The layers that may have caused it, if the graph does not show which one did.

    `layer` is then the layer around them all, if there is one. A path may end in ANY_PART.
    """
    line: str | None = None
    """In a script or config, the Python line that caused it, such as `train.py:31`."""


def count_by_op(collectives: Iterable[Collective]) -> dict[str, int]:
    """How many collectives there are of each kind, in alphabetical order."""
    return dict(sorted(Counter(collective.op for collective in collectives).items()))


@dataclass(frozen=True)
class Operand(Message):
    """A tensor that enters or leaves a layer, and how it lies on the devices."""

    shape: Shape
    """The shape of the whole tensor; -1 is a dynamic dimension."""
    dtype: str
    axes: tuple[tuple[int, ...], ...] | None = None
    """For each dimension, the axes of the device matrix that split it, major first."""
    parameter: str | None = None
    """If the tensor is a parameter, its path."""


@dataclass(frozen=True)
class LayerPlan(Message):
    op: str
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    device_matrix: Shape | None = None
    """A stage's ranks fill it in row-major order. It is None if the compiler hides it."""
    gives_tuple: bool = False
    """Whether the outputs come as a tuple, which may hold only one."""
    line: str | None = None
    """In a script or config, the Python line that calls the operator."""
    written: Strategy | None = None
    """The strategy that the operator had before sharding. Empty if it had none; None if unknown."""
    sources: tuple[str, ...] = ()
    """The nearest layers whose results it takes. Calls of `lazy_inline` Cells are not followed."""


@dataclass(frozen=True)
class Plan(Message):
    rank: int
    strategies: dict[str, Strategy] = field(default_factory=dict)
    slices: dict[str, Shape | None] = field(default_factory=dict)
    """The shape that this rank holds of each parameter, or None if it does not hold it."""
    collectives: tuple[Collective, ...] = ()
    """One entry for each execution in one step, in the graph's order."""
    comm_bytes: int | None = 0
    param_bytes: int = 0
    layers: dict[str, LayerPlan] = field(default_factory=dict)
    unknown_collectives: tuple[Collective, ...] = ()
    """Nodes that communicate in a way that we don't know. They make `comm_bytes` None."""
    unscoped_layers: tuple[str, ...] = ()
    """Layers that may own an operator without a scope, whose strategy the plan therefore lacks."""
    stages: int = 1
    """The number of pipeline stages that the rank was compiled for."""
    memory: Memory | None = None
    """None if the plan is not from a graph, or is from a report that has no estimates."""
    flops: int | None = None
    """Of matrix products, convolutions and attention. If None, `work` says why."""
    work: Work | None = None
    """What the step time is estimated from. It is None whenever `memory` is."""
    eager: bool = False
    """Whether a rank in PyNative mode has recorded it. It then has nothing but collectives."""
    replaced: tuple[str, ...] = ()
    """The operators that have no CPU kernel, and that our own maths replaced on eager ranks."""

    @property
    def communication(self) -> tuple[Collective, ...]:
        """The known collectives, followed by the unknown ones."""
        return self.collectives + self.unknown_collectives
