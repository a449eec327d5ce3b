"""What passes between a rank and the coordinator, through a pipe."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from shardcase.evaluate.collective_maths import Group
from shardcase.evaluate.values import Array
from shardcase.program.model import Shape
from shardcase.protocol.plan import Collective

POINT_TO_POINT = ("Send", "Receive")


@dataclass(frozen=True)
class Offer:
    """One rank's part in one collective."""

    op: str
    group: str
    members: Group
    dtype: str = ""
    shape: Shape = ()
    values: Array | None = None
    """None if the rank only gets something."""
    attrs: Mapping[str, Any] = field(default_factory=dict)
    """The settings that all members must agree on."""
    peer: int | None = None
    """For a Send or a Receive, the other rank."""
    sends: tuple[int, ...] = ()
    receives: tuple[int, ...] = ()
    """For an uneven AlltoAll, the number of elements for and from each member."""
    line: str = ""
    """The user's Python line, as `file:number` with an absolute path."""


@dataclass(frozen=True)
class Submission:
    """The rank starts a collective, and goes on."""

    ticket: int
    offer: Offer


@dataclass(frozen=True)
class Pause:
    """The rank sleeps until the coordinator sends it the results for these tickets."""

    tickets: tuple[int, ...]
    line: str


@dataclass(frozen=True)
class Finished:
    value: Any
    calls: tuple[tuple[Collective, dict[str, Any]], ...] = ()
    """Each collective, with its attributes."""
    replaced: tuple[str, ...] = ()
    uncompiled: tuple[str, ...] = ()
    """The lines that have called a `jit` function."""


@dataclass(frozen=True)
class Failed:
    """The rank's task has failed, so the other ranks are of no more use."""

    cause: Any
    expected: bool = False
    """Such as an `xfail`. It must not hide a real failure of another rank."""
