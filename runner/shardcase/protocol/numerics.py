"""What the comparison of all ranks with one device found."""

from dataclasses import dataclass

from shardcase.protocol.codec import Message


@dataclass(frozen=True)
class Tolerance(Message):
    """None stands for the default of the tensor's type."""

    rtol: float | None = None
    atol: float | None = None


@dataclass(frozen=True)
class Numerics(Message):
    verified: bool
