"""What a worker can be asked to do."""

from dataclasses import dataclass

from shardcase.protocol.codec import Message
from shardcase.protocol.numerics import Tolerance
from shardcase.protocol.program import Program


class Job(Message):
    @property
    def shares_process(self) -> bool:
        """Whether other jobs may run before and after this one in the same worker."""
        return False

    @property
    def cacheable(self) -> bool:
        """Whether the answer follows from the job's fields alone, and is its only effect."""
        return False


@dataclass(frozen=True)
class ProgramJob(Job):
    program: Program


@dataclass(frozen=True)
class CompileJob(ProgramJob):
    ranks: tuple[int, ...]
    ir_folder: str | None = None
    """Where to keep MindSpore's own dumps."""


@dataclass(frozen=True)
class EvaluateJob(ProgramJob):
    """Compile every rank, and compare what they compute with one device."""

    ranks: tuple[int, ...]
    """The ranks whose plans are wanted."""
    tolerance: Tolerance


@dataclass(frozen=True)
class CallJob(ProgramJob):
    """Execute the calls of a PyNative program on the CPU."""
