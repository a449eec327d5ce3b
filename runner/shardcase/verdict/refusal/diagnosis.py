"""One reading of a refusal."""

from collections.abc import Sequence
from dataclasses import dataclass

from shardcase.case.case import Keys
from shardcase.protocol.program import Strategy


@dataclass(frozen=True)
class Diagnosis:
    message: str
    keys: Keys
    fix: str = ""
    candidates: Sequence[Strategy] = ()
    """Strategies that might do, the likeliest first. Only those that compile are shown."""
    guess: bool = False
    """Whether it stands only if a candidate compiles, which shows that it found the cause."""
