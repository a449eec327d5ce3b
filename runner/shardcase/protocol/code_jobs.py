"""Jobs whose subject is a script or a MindFormers config, and the answers that only they get."""

from dataclasses import dataclass

from shardcase.problem import Finding
from shardcase.program.model import Program
from shardcase.program.user_code import MindFormersConfig, Script, UserCode
from shardcase.protocol.answers import Answer
from shardcase.protocol.comparison import Tolerance
from shardcase.protocol.jobs import Job


@dataclass(frozen=True)
class CodeJob(Job):
    code: UserCode
    device_num: int
    soc: str


@dataclass(frozen=True)
class RankJob(CodeJob):
    """Run the code as one rank, up to the end of its step's compile. `Compiled` has one plan."""

    rank: int
    ir_folder: str | None = None
    """Where to keep MindSpore's own dumps."""


@dataclass(frozen=True)
class ScriptJob(RankJob):
    code: Script


@dataclass(frozen=True)
class ConfigJob(RankJob):
    code: MindFormersConfig


@dataclass(frozen=True)
class EagerJob(CodeJob):
    """Run a script in PyNative mode on all its ranks, on the CPU."""

    code: Script
    ranks: tuple[int, ...]
    """The ranks whose plans are wanted. Empty: the default ones."""
    specification: Program | None = None
    """The case's layers, which say what the script must compute."""
    tolerance: Tolerance | None = None


@dataclass(frozen=True)
class CommunicatesEagerly(Answer):
    """The script called a collective outside a graph, so an `EagerJob` must run it."""

    if_silent: Finding | None = None
    """Set if this rank has called none, but others may. It is the mistake if no rank does."""


@dataclass(frozen=True)
class Raised(Answer):
    """The user's code raised an exception of its own. This does not count as a refusal."""

    exception: str
    """Its type and message."""
    traceback: tuple[str, ...] = ()
    """The lines of its traceback, without the frames of shardcase."""
    line: str = ""
    """The innermost line of the user's code, as `file:number` with an absolute path."""
    rank: int = 0
