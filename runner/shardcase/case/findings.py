"""The mistakes and warnings of one case, each at the keys where it was found."""

from collections.abc import Collection
from typing import Any

from shardcase.case import limits
from shardcase.case.typos.lookalikes import retype, words
from shardcase.problem import Finding, Keys, Problem
from shardcase.words import did_you_mean

UNKNOWN: Any = object()
"""Replaces a value that could not be worked out. The reason has been reported already."""


class Unreadable(Exception):
    """A file has a mistake that makes it impossible to read the rest."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(problems[0].message)
        self.problems = problems


class Abandoned(Exception):
    """Checking a case has stopped, such as at a limit. Its findings say why."""


class Findings:
    """Collects errors and warnings, and remembers which wrong values were set aside.

    Checking goes on without those values. Errors that only follow from that are not reported.
    """

    def __init__(self) -> None:
        self.errors: dict[Finding, None] = {}
        self.warnings: dict[Finding, None] = {}
        self.steps = 0
        """The work that was done for this case. It counts towards the limit of its file."""
        self._set_aside: set[Keys] = set()
        self._above_set_aside: set[Keys] = set()
        self._unsure: set[Keys] = set()

    @property
    def any(self) -> bool:
        return bool(self.errors or self.warnings or self._unsure)

    def error(self, keys: Keys, message: str, fix: str = "", *, at_key: bool = False) -> None:
        if len(self.errors) >= limits.PROBLEMS:
            raise self.abandon(keys, f"stopped after {limits.PROBLEMS} mistakes", "fix those first")
        if not self.is_set_aside(keys):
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
        self._set_aside.add(keys)
        self._above_set_aside.update(keys[:length] for length in range(len(keys)))

    def mark_unsure(self, keys: Keys) -> None:
        """Notes that a value may be absent only by mistake, such as when its key is misspelt."""
        self._unsure.add(keys)

    def is_unsure(self, keys: Keys) -> bool:
        """Whether the user may have written a value at `keys` that the model does not have."""
        starts = (keys[:length] for length in range(len(keys) + 1))
        return self.is_set_aside(keys) or not self._unsure.isdisjoint(starts)

    def is_set_aside(self, keys: Keys) -> bool:
        aside = self._set_aside
        return bool(aside) and any(keys[:length] in aside for length in range(len(keys) + 1))

    def intact(self, keys: Keys) -> bool:
        """Whether everything at, above and below `keys` is in the model as it was written."""
        if not self._set_aside and not self._unsure:
            return True
        return keys not in self._above_set_aside and not self.is_unsure(keys)

    def suggest(self, word: str, known: Collection[str], otherwise: str = "") -> str:
        """A fix that names the known word that was probably meant, or else `otherwise`."""
        if len(known) * len(self.errors) >= 50_000:  # searching would be too slow
            return otherwise
        self.steps += len(known)
        for name in known:
            if not name.isascii() and word in words(name) and (fix := retype(name)):
                return f"there is only `{name}`: {fix} there"
        return did_you_mean(word, known) or otherwise


def described(value: object) -> str:
    """Words for a value in a message, such as "a list"."""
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
