"""One trial for each choice of strategies: a real compile, and what it showed."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import TypeAlias

from shardcase.case.case import Case
from shardcase.program.model import Program, Strategy
from shardcase.program.strategies import same_splits
from shardcase.protocol.answers import Answer, Compiled, Crash, Invalid, Refusal, Timeout
from shardcase.protocol.comparison import Numerics, Tolerance
from shardcase.protocol.jobs import CompileJob, EvaluateJob
from shardcase.protocol.metrics import (
    BUDGETS,
    COMM_BYTES,
    METRICS,
    PARAM_BYTES,
    PEAK_MEMORY,
    missed_budgets,
)
from shardcase.protocol.plan import LayerPlan, Plan, count_by_op
from shardcase.protocol.reasons import reasons
from shardcase.run import Session
from shardcase.search.slots import Slot, with_strategies

Choice: TypeAlias = tuple[Strategy | None, ...]
"""For each swept layer a strategy, or None to leave the layer as the case has it."""

RANKED_BY = (COMM_BYTES, PARAM_BYTES)
"""The two metrics that a sweep makes small. Other metrics are shown, and their budgets kept."""


class Ending(str, Enum):
    LEGAL = "legal"
    OVER_BUDGET = "over_budget"
    NOT_APPLIED = "not_applied"
    REFUSED = "refused"
    CRASHED = "crashed"
    TIMEOUT = "timeout"


@dataclass(frozen=True)
class Cost:
    """What a choice of strategies costs, on the ranks that were compiled."""

    highest: Mapping[str, int | None]
    """The highest value among the ranks, by the metric's name. None if it can't be counted."""
    collectives: Mapping[str, int]
    """The number of each kind, on the rank that sends the most."""
    moved: Mapping[tuple[str, str], float]
    """The bytes of each redistribution, by source and layer, as a mean over the ranks."""
    mean: tuple[float, float]
    """The counted bytes sent and the parameter bytes, as means over the ranks.

    Estimates use the means because, unlike the highest values, they add up over the layers.
    """

    @property
    def point(self) -> tuple[float, float]:
        """The bytes sent and the parameter bytes, to rank by. An unknown value is infinite."""
        sent, held = (self.highest[metric.name] for metric in RANKED_BY)
        return math.inf if sent is None else sent, math.inf if held is None else held

    @property
    def peak(self) -> int | None:
        return self.highest[PEAK_MEMORY.name]


@dataclass(frozen=True)
class Trial:
    choice: Choice
    ending: Ending
    reason: str = ""
    """Why the trial is not legal. For a refusal, these are MindSpore's words."""
    blamed: str | None = None
    """The path of the layer that the reason is about."""
    cost: Cost | None = None
    applied: Choice = ()
    layers: tuple[LayerPlan | None, ...] = field(default=(), repr=False)
    numerics: Numerics | None = None

    @property
    def compiles(self) -> bool:
        """Whether it compiled, and the compiler applied the chosen strategies."""
        return self.ending in (Ending.LEGAL, Ending.OVER_BUDGET)

    @property
    def wrong(self) -> bool:
        return self.numerics is not None and self.numerics.wrong


class Trials:
    """Compiles each choice once, until the budget is spent. -j does not change the order."""

    def __init__(self, session: Session, case: Case, slots: Sequence[Slot], budget: int) -> None:
        self.done: dict[Choice, Trial] = {}
        self.case, self.slots, self.budget = case, slots, budget
        self.on_trial: Callable[[], None] = lambda: None
        self._session = session

    @property
    def left(self) -> int:
        return self.budget - len(self.done)

    def program(self, choice: Choice) -> Program:
        pairs = zip(self.slots, choice, strict=True)
        return with_strategies(self.case.program, {k: s for k, s in pairs if s is not None})

    def run(self, choices: Iterable[Choice], *, doubtful: bool = False) -> None:
        """Compiles the choices that were not tried yet.

        A refusal counts only from a fresh worker. So `doubtful` choices, which may well be
        refused, start in one and are not compiled twice.
        """
        untried = [each for each in dict.fromkeys(choices) if each not in self.done][: self.left]
        for trial in self._session.map(lambda choice: self._try(choice, doubtful), untried):
            self.done[trial.choice] = trial
            self.on_trial()

    def read(self, choice: Choice, answer: Answer) -> Trial:
        if not isinstance(answer, Compiled):
            blamed = answer.layer if isinstance(answer, Refusal) else None
            return Trial(choice, *_failure(answer), blamed)
        plans = answer.plans
        strategies = {path: found for plan in plans for path, found in plan.strategies.items()}
        layers = {path: found for plan in plans for path, found in plan.layers.items()}
        trial = Trial(
            choice,
            Ending.LEGAL,
            cost=_cost(plans),
            applied=tuple(strategies.get(slot.paths[0]) for slot in self.slots),
            layers=tuple(layers.get(slot.paths[0]) for slot in self.slots),
        )
        for slot, wanted in zip(self.slots, choice, strict=True):
            for path in slot.paths if wanted is not None else ():
                if not same_splits(wanted or (), strategies.get(path, ())):
                    reason = "the compiler applied another strategy than the written one"
                    return replace(trial, ending=Ending.NOT_APPLIED, reason=reason, blamed=path)
        missed = _first_missed_budget(self.case, plans)
        return replace(trial, ending=Ending.OVER_BUDGET, reason=missed) if missed else trial

    def _try(self, choice: Choice, alone: bool) -> Trial:
        case, program = self.case, self.program(choice)
        reply = self._session.ask(CompileJob(program, case.ranks), case.timeout, alone)
        trial = self.read(choice, reply.answer)
        if not (trial.compiles and self._session.options.numerics):
            return trial
        job = EvaluateJob(program, case.ranks, case.expect.numerics or Tolerance())
        answer = self._session.ask(job, case.timeout).answer
        if isinstance(answer, Compiled):
            return replace(trial, numerics=answer.numerics)
        if isinstance(answer, Refusal):  # on a rank that only the evaluation compiles
            return self.read(choice, answer)
        obstacle = f"while evaluating, {_failure(answer)[1]}"
        return replace(trial, numerics=Numerics(False, obstacle=obstacle))


def _failure(answer: Answer) -> tuple[Ending, str]:
    match answer:
        case Refusal():
            return Ending.REFUSED, reasons(answer)[0]
        case Invalid(findings):
            return Ending.REFUSED, findings[0].message
        case Crash(reason):
            return Ending.CRASHED, f"the worker {reason}"
        case Timeout(seconds):
            return Ending.TIMEOUT, f"the worker ran over {seconds:g} s"
    raise TypeError(f"{type(answer).__name__} is no answer to a compile")


def _cost(plans: Sequence[Plan]) -> Cost:
    sent, held = ([metric.measure(plan).counted for plan in plans] for metric in RANKED_BY)
    moved: dict[tuple[str, str], float] = {}
    for item in (item for plan in plans for item in plan.collectives):
        if item.role == "redistribution":
            edge = item.source or "", item.layer or ""
            moved[edge] = moved.get(edge, 0) + (item.bytes or 0) / len(plans)
    busiest = plans[sent.index(max(sent))]
    return Cost(
        {metric.name: metric.highest(plans) for metric in METRICS},
        count_by_op(busiest.communication),
        moved,
        (sum(sent) / len(plans), sum(held) / len(plans)),
    )


def _first_missed_budget(case: Case, plans: Sequence[Plan]) -> str:
    """Why the plans do not keep the case's budgets. Empty if they do."""
    for block in case.expect.plans:
        for plan in filter(block.applies_to, plans):
            for key, found in missed_budgets(block.budgets, plan):
                if found.exceeds(block.budgets[key]):
                    return f"over `{key}`"
                return f"the {_what(key)} can't be counted, so `{key}` can't be checked"
    return ""


def _what(key: str) -> str:
    return "peak memory" if BUDGETS[key] is PEAK_MEMORY else BUDGETS[key].unit
