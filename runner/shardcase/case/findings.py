"""The mistakes and warnings of one case, each at the keys where it was found."""

from collections.abc import Collection
from typing import Any

from shardcase.case import limits
from shardcase.case.typos.lookalikes import retype, words
from shardcase.problem import Finding, Keys, Problem
from shardcase.words import did_you_mean

UNKNOWN: Any = object()
"""Stands for a value that could not be worked out. Why not has been reported already."""


class Unreadable(Exception):
    """A mistake after which nothing more can be learned from a file."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(problems[0].message)
        self.problems = problems


class Abandoned(Exception):
    """The case is beyond a limit. Its findings say which."""


class Findings:
    """Checking goes on after a mistake, so this also remembers which values were set aside.

    What merely follows from such a gap is no mistake of its own, and is not reported.
    """

    def __init__(self) -> None:
        self.errors: dict[Finding, None] = {}
        self.warnings: dict[Finding, None] = {}
        self.steps = 0
        """The work that was done for this case. It counts towards the limit of its file."""
        self._gaps: set[Keys] = set()
        self._above_gaps: set[Keys] = set()
        self._doubts: set[Keys] = set()

    @property
    def any(self) -> bool:
        return bool(self.errors or self.warnings or self._doubts)

    def error(self, keys: Keys, message: str, fix: str = "", *, at_key: bool = False) -> None:
        if len(self.errors) >= limits.PROBLEMS:
            raise self.abandon(
                keys, f"stopped after {limits.PROBLEMS} mistakes", "mend those first"
            )
        if not self.in_gap(keys):
            self.errors[Finding(message, None, keys, fix, at_key)] = None

    def warn(self, keys: Keys, message: str, fix: str = "") -> None:
        self.warnings[Finding(message, None, keys, fix, at_key=True)] = None

    def abandon(self, keys: Keys, message: str, fix: str = "") -> Abandoned:
        self.errors[Finding(message, None, keys, fix)] = None
        return Abandoned()

    def spend(self, steps: int, keys: Keys) -> None:
        self.steps += steps
        if self.steps > limits.CASE_STEPS:
            message = (
                f"expanding this case takes more than the limit of {limits.CASE_STEPS:,} steps"
            )
            raise self.abandon(keys, message, "use fewer or smaller vars, cells and wildcards")

    def set_aside(self, keys: Keys) -> None:
        self._gaps.add(keys)
        self._above_gaps.update(keys[:length] for length in range(len(keys)))

    def expect_gap(self, keys: Keys) -> None:
        """A misspelt key was probably meant to stand here, so nothing may be concluded from it."""
        self._doubts.add(keys)

    def lacks(self, keys: Keys) -> bool:
        """Whether something may have been written here that is not in the model."""
        return self.in_gap(keys) or any(keys[:n] in self._doubts for n in range(len(keys) + 1))

    def in_gap(self, keys: Keys) -> bool:
        gaps = self._gaps
        return bool(gaps) and any(keys[:length] in gaps for length in range(len(keys) + 1))

    def intact(self, keys: Keys) -> bool:
        """Nothing at, above or below `keys` was set aside."""
        if not self._gaps and not self._doubts:
            return True
        return keys not in self._above_gaps and not self.lacks(keys)

    def suggest(self, word: str, known: Collection[str], otherwise: str = "") -> str:
        if len(known) * len(self.errors) >= 50_000:
            return otherwise
        self.steps += len(known)
        for name in known:
            if not name.isascii() and word in words(name) and (fix := retype(name)):
                return f"there is only `{name}`: {fix} there"
        return did_you_mean(word, known) or otherwise


def described(value: object) -> str:
    """A value as a message names it."""
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case dict():
            return "a map"
        case list() | tuple():
            return "a list"
        case str():
            return f"the text `{value if len(value) <= 40 else value[:37] + '...'}`"
    return str(value)
