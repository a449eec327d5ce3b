"""What one step costs a rank, as its plan holds it. docs/costs.md has the method."""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias, get_args

from shardcase.codec import Message

MemoryPart: TypeAlias = Literal["parameters", "optimizer", "gradients", "activations", "other"]
MEMORY_PARTS: tuple[MemoryPart, ...] = get_args(MemoryPart)

UNEVEN_LOAD = "the data decides how much a collective brings, and we assume an even load"

HighPoints: TypeAlias = dict[str, dict[str, tuple[int, int]]]
"""For each section of the step, such as `backward loss` or `forward blocks.*`, and each kind of
kernel in it: the most bytes in use while such a kernel runs, at an even load and at the worst."""


@dataclass(frozen=True)
class LiveTensors(Message):
    """Tensors of one kind that are alive at the peak."""

    bytes: int
    """Of all of them together."""
    count: int
    part: MemoryPart
    layer: str | None
    """The layer that made them, or the parameter or input. `*` stands for several copies."""
    op: str
    """The operator that made them, or `Parameter`, `Input` or `Constant`."""
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class Memory(Message):
    """The estimated peak of the device's memory in one step, in bytes, without fragments."""

    peak: int | None = None
    """None if it is unknown. The other fields then describe what could be counted."""
    parameters: int = 0
    optimizer: int = 0
    gradients: int = 0
    activations: int = 0
    other: int = 0
    largest: tuple[LiveTensors, ...] = ()
    curve: tuple[tuple[int, ...], ...] = ()
    """The five parts at a few moments of the step, in order. The peak is one of the moments."""
    why_unknown: str = ""
    failed: bool = False
    """Whether `why_unknown` is an error in shardcase itself."""
    by_load: tuple[tuple[int, int], ...] = ()
    """If the peak only depends on how much collectives bring: pairs of a load and its peak.

    The load is a multiple of the even one, from 1 to the worst case. The parts are those at 1.
    """

    @property
    def parts(self) -> dict[MemoryPart, int]:
        return {part: getattr(self, part) for part in MEMORY_PARTS}

    @property
    def at_least(self) -> int:
        """The peak, or a lower bound of it if it is unknown."""
        return sum(self.parts.values())

    @property
    def at_most(self) -> int | None:
        """The peak, or an upper bound of it if there is one."""
        return self.by_load[-1][1] if self.by_load else self.peak

    def load_note(self, limit: int) -> str:
        """Up to which load the limit holds. Empty unless it lies between the two bounds."""
        for (load, peak), (next_load, next_peak) in pairwise(self.by_load):
            if peak <= limit < next_peak:
                most = load + (next_load - load) * (limit - peak) / (next_peak - peak)
                return (
                    f"; that needs {self.at_least:,} bytes and the worst case {self.at_most:,},"
                    f" so it fits up to {math.floor(most * 10) / 10} times the even load"
                )
        return ""


class Stretch(NamedTuple):
    """The kernels that a rank runs between two events of communication."""

    half_flops: int = 0
    """Of matrix kernels on types of 16 bits or fewer, without the blocks that a mask skips."""
    full_flops: int = 0
    """The same, on wider types."""
    matrix_bytes: int = 0
    """What the matrix kernels read and write."""
    other_bytes: int = 0
    matrix_kernels: int = 0
    other_kernels: int = 0


@dataclass(frozen=True)
class Transfer(Message):
    op: str
    ranks: tuple[int, ...]
    bytes: int
    """What the rank sends, or for a Receive what it gets."""
    backward: bool


COMPUTE, START, WAIT = "c", "s", "w"


@dataclass(frozen=True)
class Work(Message):
    """What a rank does in one step, in order. It holds for any hardware."""

    devices: int = 1
    """The number of ranks in the whole job."""
    stretches: tuple[tuple[int, ...], ...] = ()
    """The fields of each distinct Stretch."""
    transfers: tuple[Transfer, ...] = ()
    events: str = ""
    """Such as `c0 s0 c1 w1`: compute stretch 0, start transfer 0, compute stretch 1, and wait for
    the last transfer that was started. `w2` waits for the one before it. As text it stays small."""
    why_unknown: str = ""
    even_load: bool = False
    """Whether this, and the plan's FLOPs, assume that collectives spread their data evenly."""
    high_points: HighPoints = field(default_factory=dict, compare=False)
    """The peak of a deeper model is extrapolated from them."""
