"""How a job can end."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from shardcase.codec import Message
from shardcase.problem import Finding
from shardcase.program.model import Layer
from shardcase.protocol.comparison import Numerics
from shardcase.protocol.plan import LayerPlan, Plan

Owner: TypeAlias = Literal["mindspore", "imported", "shardcase", "devices", "machine", "unknown"]
"""Whose fault a crash is. `imported` is the user's own Python code.

`devices` is a limit of the virtual devices: the case may well run on real ones.
"""


class Answer(Message):
    pass


@dataclass(frozen=True)
class Compiled(Answer):
    plans: tuple[Plan, ...]
    warnings: tuple[Finding, ...] = ()
    numerics: Numerics | None = None
    doubts: tuple[str, ...] = ()
    """The lines of MindSpore's log which say that a result may be wrong."""


@dataclass(frozen=True)
class CallMiss(Message):
    call: int
    result: int | None
    """None if the call has another number of results than expected."""
    message: str


@dataclass(frozen=True)
class Called(Answer):
    misses: tuple[CallMiss, ...]
    warnings: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class Refusal(Answer):
    """MindSpore would not build, compile or run the program."""

    exception: str
    log: tuple[str, ...] = ()
    rank: int = 0
    layer: str | None = None
    """The path of the layer that MindSpore was working on, if its error shows that."""
    layers: dict[str, LayerPlan] = field(default_factory=dict)
    """The operands that MindSpore had worked out by then."""
    written: dict[str, Layer] = field(default_factory=dict)
    """In the user's code: the operators that the refused line calls, as a case would write them."""
    stages: int = 1
    """In the user's code: the number of pipeline stages that it had set."""


@dataclass(frozen=True)
class Invalid(Answer):
    """The program names what MindSpore does not have. This does not count as a refusal."""

    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class Crash(Answer):
    reason: str
    """It completes a sentence that starts with "the worker"."""
    log: tuple[str, ...] = ()
    owner: Owner = "machine"
    signal: str = ""
    """The signal that the worker's own code caused, such as `SIGSEGV`."""
    where: str = ""
    """The Python file and line that was running, if that is known."""
    compiler_pass: str = ""
    """The pass that was running. Only the log of a `PassLogJob` shows it."""
    fix: str = ""


OUT_OF_MEMORY = Crash("ran out of memory", fix="use smaller shapes, or a machine with more memory")


@dataclass(frozen=True)
class Timeout(Answer):
    seconds: float


@dataclass(frozen=True)
class Reply(Message):
    """An answer, and how it came about."""

    answer: Answer
    seconds: float = 0.0
    alone: bool = True
    """Whether no job had run in the worker before."""
    cached: bool = False
    log: tuple[str, ...] = ()
    """All that the worker printed, if that was asked for."""
    environment: str = ""
    """The fingerprint of the variables that MindSpore had."""
