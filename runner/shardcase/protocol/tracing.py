"""Importing Python tests: what was caught of each, and the job that compiles its conversion."""

from dataclasses import dataclass, field
from typing import Literal

from shardcase.codec import Message
from shardcase.program.model import Program, Shape, Strategy
from shardcase.protocol.answers import Answer, Compiled, Refusal
from shardcase.protocol.jobs import CompileJob, Job
from shardcase.protocol.patterns import NodePattern
from shardcase.protocol.questions import TensorLayout


@dataclass(frozen=True)
class Fingerprint(Message):
    """What the compiler made of a net, without names that depend on how the net was written."""

    operators: dict[str, int]
    """Each execution in the final graph, with its operands and its result, and how often."""
    strategies: dict[str, int]
    """Each operator with its applied strategy, and how often."""
    layouts: dict[str, str]
    """By the path of a parameter, how it lies on the devices."""


@dataclass(frozen=True)
class CaughtCompile(Message):
    outcome: Fingerprint | Refusal | None
    """What the compiler made of the test's net, or None if the net did not become a program."""
    program: Program | None = None
    obstacle: str = ""
    """Why there is no program."""
    rank: int = 0
    net: str = ""
    """The name of the user's class that describes the net best."""
    paths: dict[str, str] = field(default_factory=dict)
    """MindSpore's name for each parameter, to its path in the program."""


@dataclass(frozen=True)
class TensorClaim(Message):
    """An input or a parameter has this slice, or this layout, which gives that slice."""

    path: str
    shape: Shape | None
    layout: TensorLayout | None = None


@dataclass(frozen=True)
class NodeClaim(Message):
    """The sharded graph has such a node."""

    pattern: NodePattern


@dataclass(frozen=True)
class StrategyClaim(Message):
    op: str
    strategy: Strategy


Claim = TensorClaim | NodeClaim | StrategyClaim


@dataclass(frozen=True)
class Assertion(Message):
    """A check that the test executed."""

    file: str
    line: int
    text: str
    raises: bool = False
    """Whether it is a `pytest.raises` around a compile that was refused."""
    pattern: str | None = None
    """Its `match`."""
    claims: tuple[Claim, ...] = ()
    """All that it says, or nothing if a case can't say all of it."""
    compile: int = 0
    """Which of the test's compiles the claims are about."""
    validator_check: str = ""
    """The method of a `ParallelValidator` that it calls."""
    obstacle: str = ""
    """Why it is not carried over, if there is more to say than that a case has no form for it."""


@dataclass(frozen=True)
class TracedTest(Message):
    name: str
    """Its pytest id after the file."""
    outcome: Literal["passed", "failed", "skipped"]
    reason: str = ""
    """Why it did not pass."""
    description: str = ""
    compiles: tuple[CaughtCompile, ...] = ()
    assertions: tuple[Assertion, ...] = ()


@dataclass(frozen=True)
class Traced(Answer):
    tests: tuple[TracedTest, ...]
    problem: str = ""
    """Why the file, or a part of it, could not be collected."""


@dataclass(frozen=True)
class TraceJob(Job):
    """Run the tests of one file under pytest, and catch what they compile."""

    file: str
    import_paths: tuple[str, ...]
    seconds: float
    memory: int
    """The limits for the import, and for each test."""
    keyword: str = ""
    test: str = ""
    """A pytest id after the file, to run only that."""


@dataclass(frozen=True)
class FingerprintJob(CompileJob):
    """Compile one rank, and describe it as the original was described."""


@dataclass(frozen=True)
class Fingerprinted(Compiled):
    fingerprint: Fingerprint | None = None
