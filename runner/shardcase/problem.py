"""A problem says where, what, and what to do next."""

from dataclasses import dataclass


@dataclass(frozen=True)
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
    """Lines that stand below ours, such as MindSpore's own words."""


class CaseNotFound(LookupError):
    """A path or a case id names nothing."""
