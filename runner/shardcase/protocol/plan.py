"""A plan: what the compiler made of a case, for one rank. Names are the user's paths."""

from dataclasses import dataclass, field
from typing import Literal

from shardcase.protocol.codec import Message
from shardcase.protocol.program import Shape, Strategy

COLLECTIVES = (
    "AllGather",
    "AllGatherV",
    "AllReduce",
    "AlltoAll",
    "AlltoAllV",
    "Broadcast",
    "NeighborExchange",
    "NeighborExchangeV2",
    "NeighborExchangeV2Grad",
    "Receive",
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
    shape: Shape = ()
    """Of what this rank contributes; -1 is a dynamic dimension."""
    dtype: str = ""
    source: str | None = None
    """For a redistribution, the layer, input or parameter whose value is moved."""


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
