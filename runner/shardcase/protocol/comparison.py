"""What the comparison of all ranks with one device found."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from shardcase.codec import Message

Quantity: TypeAlias = Literal["output", "loss", "gradient", "change", "value"]
"""A `gradient` is an input's, a `change` a parameter's in one step, a `value` a layer's."""


@dataclass(frozen=True)
class Tolerance(Message):
    """None stands for the default of the tensor's type."""

    rtol: float | None = None
    atol: float | None = None


@dataclass(frozen=True)
class Comparison(Message):
    """A tensor that agreed on every rank that holds a slice of it."""

    quantity: Quantity
    name: str
    largest_error: float
    largest_value: float


@dataclass(frozen=True)
class Mismatch(Message):
    """The worst element of a tensor. Values are text, since JSON has no NaN."""

    quantity: Quantity
    name: str
    ranks: tuple[int, ...]
    """The rank that holds the element, or those whose shares add up to it."""
    index: tuple[int, ...] | None
    """The place in the whole tensor. None if the shapes differ; the values are then the shapes."""
    actual: str
    expected: str
    largest_error: str = ""
    allowed_error: str = ""
    wrong: int = 0
    size: int = 0
    """`wrong` of `size` elements differ."""
    replica: int | None = None
    """The rank that `expected` comes from, where two replicas disagree. None: one device."""
    factor: float | None = None
    """Set where every element is this multiple of the right one."""


@dataclass(frozen=True)
class Wait(Message):
    """Ranks that wait at the same collective."""

    ranks: tuple[int, ...]
    op: str
    layer: str | None
    waits_for: tuple[int, ...] = ()
    offers: str = ""
    """What they bring to it, such as `float32 [4, 8]`."""


@dataclass(frozen=True)
class Stall(Message):
    """The ranks can't finish the step."""

    cause: Literal["deadlock", "disagreement", "misfit"]
    """In a `misfit`, an operator gets or gives other shapes than the graph was compiled for."""
    waits: tuple[Wait, ...]
    finished: tuple[int, ...] = ()
    """Ranks that are waited for, but have reached the end of their graph."""


@dataclass(frozen=True)
class BatchEffect(Message):
    """Cutting the batch into parts changes the step's result, even on one device."""

    parts: int
    example: Mismatch
    """`actual` comes from the parts, and `expected` from the whole batch."""
    factor: float | None = None
    """Set if the only effect is that every result is this multiple of the whole batch's."""


@dataclass(frozen=True)
class Numerics(Message):
    """One of three holds: `verified`, `wrong`, or there is an `obstacle`."""

    verified: bool
    compared: tuple[Comparison, ...] = ()
    mismatches: tuple[Mismatch, ...] = ()
    divergence: Mismatch | None = None
    """The first layer whose values differ from one device's."""
    stall: Stall | None = None
    obstacle: str = ""
    """Why the check could not be made."""
    fix: str = ""
    """What may remove the obstacle."""
    layer: str | None = None
    """The layer that has the obstacle, or where the backward pass first gives a wrong gradient."""
    stand_ins: tuple[str, ...] = ()
    """The operators that have no CPU kernel, and that our own maths replaced."""
    notes: tuple[str, ...] = ()
    """What else a reader should know of the comparison, such as a scaling that it allowed for."""
    batch_effect: BatchEffect | None = None
    doubted: tuple[Mismatch, ...] = ()
    """Differences that are no proof of a fault, because of the obstacle."""

    @property
    def wrong(self) -> bool:
        return bool(self.mismatches or self.stall)
