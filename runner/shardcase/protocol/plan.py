"""A plan: what the compiler made of a case, for one rank. Names are the user's paths."""

from dataclasses import dataclass, field
from typing import Literal

from shardcase.protocol.codec import Message
from shardcase.protocol.program import Shape, Strategy

COLLECTIVES = (
    "AllGather",
    "AllGatherMatmul",
    "AllGatherV",
    "AllReduce",
    "AlltoAll",
    "AlltoAllV",
    "Barrier",
    "BatchISendIRecv",
    "Broadcast",
    "CollectiveGather",
    "CollectiveScatter",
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


@dataclass(frozen=True)
class Collective(Message):
    op: str
    ranks: tuple[int, ...]
    bytes: int | None
    """What this rank sends in one execution. None if a dynamic shape hides it."""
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
