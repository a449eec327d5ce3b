"""One reading of a refusal."""

from collections.abc import Sequence
from dataclasses import dataclass

from shardcase.problem import Keys
from shardcase.program.model import Program, Strategy


@dataclass(frozen=True)
class Edit:
    """A changed program, and the words that tell the user how to make that change."""

    program: Program
    fix: str


@dataclass(frozen=True)
class Diagnosis:
    message: str
    keys: Keys
    fix: str = ""
    candidates: Sequence[Strategy] = ()
    """Strategies that might do, the likeliest first. Only those that compile are shown."""
    guess: bool = False
    """Whether it stands only if a candidate or an edit compiles, which shows the cause."""
    edits: Sequence[Edit] = ()
    """Other changes that might do. The first one that compiles takes the place of `fix`."""
