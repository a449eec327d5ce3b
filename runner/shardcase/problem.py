"""What is wrong with a case: where, what, and what to do next.

There are two forms. A `Finding` says where by the keys of the case, so code without the file's text
can make one. A `Problem` says where by file and line, and is what the user sees.
"""

from dataclasses import dataclass
from typing import TypeAlias

from shardcase.codec import Message

Keys: TypeAlias = tuple[str | int, ...]
"""The keys that lead to a value in a case, such as `("layers", "up", "strategy", 0)`."""


@dataclass(frozen=True, order=True)
class Place:
    file: str
    line: int
    column: int
    """Lines and columns count from 1."""
    text: str = ""
    """The source line."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


@dataclass(frozen=True)
class Problem:
    message: str
    place: Place | None = None
    fix: str = ""
    details: tuple[str, ...] = ()
    """Extra lines to show below the message, such as MindSpore's own words."""


@dataclass(frozen=True)
class Finding(Message):
    """A problem that has no line yet. The case's `source.problem` gives it one."""

    message: str
    layer: str | None = None
    """The path of the layer that has the problem."""
    keys: Keys = ()
    """The keys start at `layer`. If there is no layer, they start at the top of the case."""
    fix: str = ""
    at_key: bool = False
    """Whether to point at the last key, and not at its value."""


class CaseNotFound(LookupError):
    """A path or a case id names nothing."""
