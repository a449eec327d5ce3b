"""An expectation that does not hold."""

from dataclasses import dataclass

from shardcase.problem import Finding
from shardcase.verdict.result import Outcome


@dataclass(frozen=True)
class Miss(Finding):
    """Its keys start at the block of expectations."""

    outcome: Outcome = Outcome.FAILED
    details: tuple[str, ...] = ()
