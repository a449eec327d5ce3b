"""A validated, frozen case that knows where each of its parts was written."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from shardcase.case.expected import CollectivePattern, CountedSearch, ExpectedLayout
from shardcase.problem import Keys, Problem
from shardcase.program.model import Program, Shape, Strategy
from shardcase.program.user_code import UserCode
from shardcase.protocol.comparison import Tolerance
from shardcase.protocol.hardware import Hardware
from shardcase.protocol.plan import Plan

if TYPE_CHECKING:  # it imports pydantic, which not every command needs
    from shardcase.case.source import CaseSource


@dataclass(frozen=True)
class PlanExpectation:
    """One block of expectations on a plan: `expect` itself, a `when` that holds, or a rank's."""

    keys: Keys
    """Where the block stands, such as `("expect", "when", 1, "ranks", 4)`."""
    rank: int | None = None
    """The rank that the block is about, or None for every compiled rank."""
    strategies: dict[str, Strategy] = field(default_factory=dict)
    slices: dict[str, Shape | None] = field(default_factory=dict)
    collectives: dict[str, int] | tuple[CollectivePattern, ...] | None = None
    budgets: dict[str, int] = field(default_factory=dict)
    """The limit of each budget that the block sets, by its key."""
    operators: tuple[CountedSearch, ...] = ()
    log: tuple[CountedSearch, ...] = ()
    layouts: dict[str, ExpectedLayout] = field(default_factory=dict)

    @property
    def max_comm_bytes(self) -> int | None:
        return self.budgets.get("max_comm_bytes")

    @property
    def max_param_bytes(self) -> int | None:
        return self.budgets.get("max_param_bytes")

    def applies_to(self, plan: Plan) -> bool:
        return self.rank in (None, plan.rank)


@dataclass(frozen=True)
class ErrorExpectation:
    keys: Keys
    pattern: str


@dataclass(frozen=True)
class Expectations:
    errors: tuple[ErrorExpectation, ...] = ()
    plans: tuple[PlanExpectation, ...] = ()
    numerics: Tolerance | None = None
    calls: tuple[tuple[Any, ...] | None, ...] = ()
    """For each call, None or one entry per result: a number, or nested tuples of them."""
    warnings: dict[Keys, str] = field(default_factory=dict)
    """A part of the text of each expected warning, by the place where it is written."""


@dataclass(frozen=True)
class Mark:
    """A `skip` or `xfail` whose `if` holds."""

    reason: str
    mindspore: str | None = None
    """A valid version specifier. The mark counts only on a MindSpore that matches it."""


@dataclass(frozen=True)
class Case:
    id: str
    file: str
    program: Program
    ranks: tuple[int, ...]
    """The ranks to compile: `global_rank` or its default, and those under `expect.ranks`."""
    source: "CaseSource" = field(compare=False, repr=False)
    description: str = ""
    tags: tuple[str, ...] = ()
    expect: Expectations = Expectations()
    skip: Mark | None = None
    xfail: Mark | None = None
    timeout: float | None = None
    warnings: tuple[Problem, ...] = ()
    code: UserCode | None = None
    """The subject, if it is a script or a config. `program` then has only the devices and the
    chip, and any layers that say what an eager script must compute. `ranks` is empty if only the
    script knows its stages."""
    hardware: Hardware | None = None
    """What memory and step time are estimated for. The compiler never sees it."""


@dataclass(frozen=True)
class InvalidCase:
    """A case, or a whole file, that could not be read."""

    id: str
    file: str
    problems: tuple[Problem, ...]
    tags: tuple[str, ...] = ()
    text: str = field(default="", repr=False)
    """The YAML of the whole file, if it could be decoded."""
    unreadable: bool = False
    """The file could not be parsed, so the case has no tags."""
