"""A possible cause of a refusal, and the changes that may fix it."""

from collections.abc import Sequence
from dataclasses import dataclass

from shardcase.problem import Finding
from shardcase.program.model import Program, Strategy


@dataclass(frozen=True)
class Edit:
    """A changed program, and the words that tell the user how to make that change."""

    program: Program
    fix: str


@dataclass(frozen=True)
class Diagnosis(Finding):
    candidates: Sequence[Strategy] = ()
    """Strategies that may work, the most likely first. Only those that compile are shown."""
    guess: bool = False
    """A guess is shown only if a candidate or an edit compiles, which confirms the cause."""
    edits: Sequence[Edit] = ()
    """Other changes that may work. The first one that compiles takes the place of `fix`."""
