"""How a job can end."""

from dataclasses import dataclass

from shardcase.protocol.codec import Message
from shardcase.protocol.numerics import Numerics
from shardcase.protocol.plan import Plan


class Answer(Message):
    pass


@dataclass(frozen=True)
class Remark(Message):
    """Something that only MindSpore could tell about a part of the program."""

    message: str
    layer: str | None = None
    """The path of the layer that it is about."""
    keys: tuple[str | int, ...] = ()
    """The keys that lead to the spot, from that layer or else from the top of the case."""
    fix: str = ""


@dataclass(frozen=True)
class Compiled(Answer):
    plans: tuple[Plan, ...]
    warnings: tuple[Remark, ...] = ()
    numerics: Numerics | None = None


@dataclass(frozen=True)
class Refusal(Answer):
    """MindSpore would not build, compile or run the program."""

    exception: str
    log: tuple[str, ...] = ()
    rank: int = 0


@dataclass(frozen=True)
class Mistakes(Answer):
    """The program names what MindSpore does not have. That is no refusal."""

    remarks: tuple[Remark, ...]


@dataclass(frozen=True)
class Crash(Answer):
    reason: str
    log: tuple[str, ...] = ()


@dataclass(frozen=True)
class Timeout(Answer):
    seconds: float
