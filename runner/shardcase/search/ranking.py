"""What a sweep found: the ranking, its Pareto front, and why the other trials are not in it."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from shardcase.case.case import Case
from shardcase.protocol.metrics import BUDGETS
from shardcase.search.slots import Slot
from shardcase.search.trials import Ending, Trial

Coverage = Literal["enumerated", "combined", "searched"]
"""How much a sweep tried.

enumerated: every combination of candidates.
combined: every candidate of each layer, then every combination of those that compiled.
searched: only a part of them.
"""

_NUMBERS = re.compile(r"[\[({][-\d\s,\[\](){}]*[\])}]|(?<![A-Za-z\d])-?\d+")


@dataclass(frozen=True)
class SweptLayer:
    slot: Slot
    op: str
    candidates: int
    tried: int
    compiled: int


@dataclass(frozen=True)
class SweepResult:
    case: Case
    """The case as it was swept: in `semi_auto_parallel` mode, with a rank of each stage."""
    mindspore: str
    layers: tuple[SweptLayer, ...]
    trials: tuple[Trial, ...]
    references: dict[str, Trial]
    """The case as written, and what each of MindSpore's search modes picks."""
    budget: int
    coverage: Coverage
    numerics: bool
    interrupted: bool = False
    notes: tuple[str, ...] = ()

    @property
    def limits(self) -> dict[str, int]:
        return limits(self.case)

    @property
    def candidates(self) -> int:
        return math.prod(layer.candidates for layer in self.layers)

    @cached_property
    def ranking(self) -> list[Trial]:
        return ranked(self.trials)

    @cached_property
    def front(self) -> list[Trial]:
        return pareto_front(self.ranking)

    @property
    def winner(self) -> Trial | None:
        return self.ranking[0] if self.ranking else None

    @property
    def wrong(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.wrong]

    @property
    def verified(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.numerics and trial.numerics.verified]

    @property
    def unverified(self) -> list[list[Trial]]:
        """The trials whose numerics could not be checked, grouped by the reason."""
        checked = (trial for trial in self.trials if trial.numerics and trial.numerics.obstacle)
        return _grouped(checked, lambda trial: trial.numerics.obstacle if trial.numerics else "")

    @property
    def rejected(self) -> list[list[Trial]]:
        """The trials that are not legal, grouped by reason, the largest group first."""
        others = (trial for trial in self.trials if trial.ending is not Ending.LEGAL)
        return _grouped(others, lambda trial: trial.reason)

    def ended(self, ending: Ending) -> list[Trial]:
        return [trial for trial in self.trials if trial.ending is ending]

    @cached_property
    def layer_index(self) -> dict[str | None, int]:
        """For the path of each copy of a swept layer, that layer's index in `layers`."""
        return {path: i for i, layer in enumerate(self.layers) for path in layer.slot.paths}


def limits(case: Case) -> dict[str, int]:
    """The tightest of the case's budgets that hold for every rank."""
    blocks = [block.budgets for block in case.expect.plans if block.rank is None]
    given = {key: [block[key] for block in blocks if key in block] for key in BUDGETS}
    return {key: min(values) for key, values in given.items() if values}


def ranked(trials: Iterable[Trial]) -> list[Trial]:
    """The legal trials, best first: by bytes sent, then by parameter bytes.

    In a tie, fewer collectives win, and then the strategies that split the work further.
    """

    def order(trial: Trial) -> tuple[float, ...]:
        assert trial.cost is not None
        splits = [max(map(math.prod, strategy or ()), default=1) for strategy in trial.applied]
        return *trial.cost.point, sum(trial.cost.collectives.values()), sum(1 / n for n in splits)

    legal = (trial for trial in trials if trial.ending is Ending.LEGAL and not trial.wrong)
    return sorted(legal, key=order)


def pareto_front(ranking: Sequence[Trial]) -> list[Trial]:
    """The trials that no other beats in one measure without losing in the other."""
    front: list[Trial] = []
    last = math.inf, math.inf
    for trial in ranking:
        assert trial.cost is not None
        if trial.cost.point == last or trial.cost.point[1] < last[1]:
            front.append(trial)
            last = trial.cost.point
    return front


def _grouped(trials: Iterable[Trial], reason: Callable[[Trial], str]) -> list[list[Trial]]:
    """Groups trials by reason. Reasons that differ only in their numbers count as the same."""
    groups = defaultdict(list)
    for trial in trials:
        groups[_NUMBERS.sub("#", reason(trial))].append(trial)
    return sorted(groups.values(), key=lambda group: -len(group))
