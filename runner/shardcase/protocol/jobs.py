"""What a worker can be asked to do."""

from dataclasses import dataclass, field
from typing import Any

from shardcase.codec import Message
from shardcase.program.model import Program
from shardcase.protocol.comparison import Tolerance
from shardcase.protocol.questions import Questions
from shardcase.protocol.sharing import leaves_no_trace


@dataclass(frozen=True)
class Job(Message):
    questions: Questions | None = field(default=None, kw_only=True)
    """What to read from each compile beyond its plan. The plans are then `AnsweredPlan`s."""

    @property
    def shares_process(self) -> bool:
        """Whether other jobs may run before and after this one in the same worker."""
        return False

    @property
    def cacheable(self) -> bool:
        """Whether the answer follows from the job's fields alone, and is its only effect."""
        return False

    @property
    def runs_user_code(self) -> bool:
        """Whether the worker runs Python code of the user's, which may need their variables."""
        return True


@dataclass(frozen=True)
class ProgramJob(Job):
    program: Program

    @property
    def runs_user_code(self) -> bool:
        return self.program.imports_code

    @property
    def cacheable(self) -> bool:
        return not self.runs_user_code


@dataclass(frozen=True)
class CompileJob(ProgramJob):
    ranks: tuple[int, ...]
    ir_folder: str | None = None
    """Where to keep MindSpore's own dumps."""

    @property
    def shares_process(self) -> bool:
        reads_log = self.questions and self.questions.log  # some lines come once in a process
        return self.ir_folder is None and not reads_log and leaves_no_trace(self.program)

    @property
    def cacheable(self) -> bool:
        return super().cacheable and self.ir_folder is None


@dataclass(frozen=True)
class EvaluateJob(ProgramJob):
    """Compile every rank, and compare what they compute with one device."""

    ranks: tuple[int, ...]
    """The ranks whose plans are wanted."""
    tolerance: Tolerance


@dataclass(frozen=True)
class CallJob(ProgramJob):
    """Execute the calls of a PyNative program on the CPU."""

    expected: tuple[tuple[Any, ...] | None, ...]
    """For each call, None or its results. They are compared in the worker, where tensors stay."""
