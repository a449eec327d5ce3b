"""A report: a run and its results as plain data, complete without the case files."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from shardcase.case.case import Case
from shardcase.problem import Problem
from shardcase.protocol.metrics import MAX_MEMORY
from shardcase.protocol.plan import Plan
from shardcase.protocol.questions import without_answers
from shardcase.report.net import Net, net_of
from shardcase.report.notation import size
from shardcase.verdict.fitting import MemoryFit, fit_of
from shardcase.verdict.result import Outcome, Result
from shardcase.verdict.step_time import StepTime, step_time


class ReportError(Exception):
    """A report can't be read or written. The text says which, why, and what to do."""


@dataclass(frozen=True)
class Run:
    mindspore: str
    selected: int | None = None
    """How many cases were selected to run."""
    partition: tuple[int, int] | None = None
    """`(2, 4)` for `--partition 2/4`."""
    selection: str | None = None
    """The `fingerprint` of the cases of all partitions together."""
    numerics: bool = False
    strict: bool = False
    interrupted: bool = False
    """Whether a signal, or the loss of the workers, ended the run early."""
    seconds: float = 0.0
    merge_depth: int = 0
    """0 for the report of a run. `merge` writes one more than the largest of its inputs."""


def fingerprint(ids: Iterable[str]) -> str:
    """A hash of case ids, in any order. It shows whether partitions come from the same cases."""
    joined = "\0".join(sorted(ids))
    return hashlib.sha256(joined.encode("utf-8", "backslashreplace")).hexdigest()[:16]


@dataclass(frozen=True)
class Entry:
    """One case's result."""

    id: str
    file: str
    outcome: Outcome
    problems: tuple[Problem, ...] = ()
    warnings: tuple[Problem, ...] = ()
    reason: str = ""
    seconds: float = 0.0
    cached: bool = False
    description: str = ""
    tags: tuple[str, ...] = ()
    refusal: Problem | None = None
    numerics: dict[str, Any] | None = None
    log: tuple[str, ...] = ()
    net: Net | None = None
    plans: tuple[Plan, ...] = ()
    fit: MemoryFit | None = None
    has_memory_budget: bool = False
    """Whether the limit of `fit` is a `max_memory`, and not the memory of the hardware."""
    step_time: StepTime | None = None

    @property
    def verified(self) -> bool:
        return self.numerics is not None and self.numerics.get("verified") is True

    @property
    def fit_note(self) -> str:
        """Whether the estimated peak fits, and with how much room. Empty if there is none."""
        if (fit := self.fit) is None:
            return ""
        limit = "`max_memory`" if self.has_memory_budget else "the device"
        limit = f"the {size(fit.limit)} of {limit}"
        peak = f"the estimated peak of rank {fit.rank} is {'at least ' * bool(fit.why_unknown)}"
        peak += size(fit.peak)
        if fit.fits is None:
            return f"{peak}; it may not fit into {limit}, because {fit.why_unknown}"
        if not fit.fits:
            return f"{peak}, which is {size(-fit.headroom)} more than {limit}"
        if fit.at_most is not None:
            peak += f", and at most {size(fit.at_most)}"
        share = fit.headroom * 100 // max(fit.limit, 1)
        return f"{peak}; it fits into {limit}, with {size(fit.headroom)} ({share}%) of headroom"

    @property
    def notes(self) -> list[str]:
        """What a reader should know beside the outcome. Notes do not count as warnings."""
        numerics = self.numerics or {}
        notes = _texts(numerics.get("notes"))
        replaced = (name for plan in self.plans for name in plan.replaced)
        if stand_ins := dict.fromkeys([*_texts(numerics.get("stand_ins")), *replaced]):
            notes.insert(0, f"shardcase's own maths stood in for {', '.join(stand_ins)}")
        # A missed budget is a problem already, and few need to know that a small net fits.
        if self.fit and self.fit.fits is self.has_memory_budget:
            notes.append(self.fit_note)
        return notes


def entry_of(result: Result, *, with_net: bool = True) -> Entry:
    """The net and the step time are made only `with_net`, since only report files need them."""
    case = result.case if isinstance(result.case, Case) else None
    fit = fit_of(case, result.plans) if case else None
    return Entry(
        id=result.id,
        file=result.file,
        outcome=result.outcome,
        problems=result.problems,
        warnings=result.warnings,
        reason=result.reason,
        seconds=result.seconds,
        cached=result.cached,
        description=case.description if case else "",
        tags=result.case.tags,
        refusal=result.refusal,
        numerics=asdict(result.numerics) if result.numerics else None,
        log=result.log,
        net=net_of(case.program, case.code, result.plans) if case and with_net else None,
        plans=tuple(map(without_answers, result.plans)),
        fit=fit,
        has_memory_budget=bool(case and fit and _has_memory_budget(case, fit)),
        step_time=step_time(result.plans, case.hardware) if case and with_net else None,
    )


def _has_memory_budget(case: Case, fit: MemoryFit) -> bool:
    blocks = (block for block in case.expect.plans if block.rank in (None, fit.rank))
    return any(block.budgets.get(MAX_MEMORY) == fit.limit for block in blocks)


def _texts(value: object) -> list[str]:
    return list(map(str, value)) if isinstance(value, list | tuple) else []


class SeenWarnings:
    """Several cases of a file often share a warning, which a reader needs only once."""

    def __init__(self) -> None:
        self._seen: set[tuple[str, Problem]] = set()

    def without_repeats(self, entry: Entry) -> Entry:
        """The entry with only those warnings that no earlier case of its file had."""
        new = tuple(each for each in entry.warnings if (entry.file, each) not in self._seen)
        self._seen.update((entry.file, each) for each in new)
        return entry if new == entry.warnings else replace(entry, warnings=new)


@dataclass(frozen=True)
class Report:
    run: Run
    cases: Collection[Entry]
    sources: dict[str, str] = field(default_factory=dict)
    """The text of each case file."""


@dataclass
class Tally:
    """The counts that the summary of a run shows."""

    outcomes: Counter[Outcome] = field(default_factory=Counter)
    warnings: int = 0
    cached: int = 0
    verified: int = 0

    def add(self, entry: Entry) -> None:
        self.outcomes[entry.outcome] += 1
        self.warnings += len(entry.warnings)
        self.cached += entry.cached
        self.verified += entry.verified

    @property
    def total(self) -> int:
        return self.outcomes.total()

    @property
    def good(self) -> bool:
        return all(outcome.good for outcome in self.outcomes)

    def not_run(self, run: Run) -> int:
        return max((run.selected or 0) - self.total, 0)
