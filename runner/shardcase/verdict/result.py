"""A result: how one case ended, and all that a report may show of it."""

from dataclasses import dataclass
from enum import Enum

from shardcase.case.case import Case, InvalidCase
from shardcase.problem import Problem
from shardcase.protocol.comparison import Numerics
from shardcase.protocol.plan import Plan


class Outcome(str, Enum):
    PASSED = "passed"
    SKIPPED = "skipped"
    XFAILED = "xfailed"
    FAILED = "failed"
    XPASSED = "xpassed"
    INVALID = "invalid"
    UNVERIFIED = "unverified"
    CRASHED = "crashed"
    TIMEOUT = "timeout"

    @property
    def good(self) -> bool:
        return self in (Outcome.PASSED, Outcome.SKIPPED, Outcome.XFAILED)

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class Result:
    case: Case | InvalidCase
    outcome: Outcome
    problems: tuple[Problem, ...] = ()
    """Why it did not pass. For `xfailed`, these are the expected problems."""
    warnings: tuple[Problem, ...] = ()
    reason: str = ""
    """The reason given by the `skip` or `xfail` that applied."""
    plans: tuple[Plan, ...] = ()
    numerics: Numerics | None = None
    refusal: Problem | None = None
    """MindSpore's refusal, explained, whether it was expected or not."""
    seconds: float = 0.0
    cached: bool = False
    log: tuple[str, ...] = ()
    """All that MindSpore printed, if that was asked for."""
    files_read: tuple[str, ...] = ()
    """The files that a script or config opened or looked for, apart from MindSpore's own."""

    @property
    def id(self) -> str:
        return self.case.id

    @property
    def file(self) -> str:
        return self.case.file
