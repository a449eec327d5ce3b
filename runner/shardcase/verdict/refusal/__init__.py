"""A refusal, explained in the user's names. The compiler alone decides; our rules only explain."""

import re
from collections.abc import Callable, Iterable, Sequence

from shardcase.case.case import Case
from shardcase.case.problem import Problem
from shardcase.protocol.answers import Answer, Compiled, Refusal
from shardcase.protocol.jobs import CompileJob, Job
from shardcase.protocol.program import Strategy
from shardcase.verdict.paths import layers_by_path
from shardcase.verdict.refusal.diagnosis import Diagnosis
from shardcase.verdict.refusal.operands import operand_diagnosis
from shardcase.verdict.refusal.reason import reasons
from shardcase.verdict.refusal.settings import setting_diagnosis
from shardcase.verdict.refusal.site import Site, find_site
from shardcase.verdict.refusal.strategies import strategy_diagnoses
from shardcase.verdict.words import listed, written

_ABOUT_THE_STRATEGY = re.compile(r"Failure: ?operator|goes for nothing|/(ops_info|tensor_layout)/")
_TRIALS, _TRIALS_WHEN_LARGE, _LARGE = 8, 2, 200  # compiles to spend on a suggestion; layers
_SUGGESTIONS = 3


def explain_refusal(
    case: Case, refusal: Refusal, answer_to: Callable[[Job], Answer] | None = None
) -> Problem:
    """With `answer_to`, it also compiles other strategies, and suggests those that pass."""
    said = reasons(refusal)
    diagnosis = _diagnose(case, refusal, " ".join(said), answer_to)
    on_rank = f" (rank {refusal.rank})" if refusal.rank != min(case.ranks, default=0) else ""
    own_code = re.findall(r"^at (.*\.py:\d+)$", refusal.exception, re.MULTILINE)
    details = (*(f"in {line}" for line in own_code), *(f"MindSpore: {line}" for line in said))
    place = case.source.place(diagnosis.keys)
    return Problem(diagnosis.message + on_rank, place, diagnosis.fix, details)


def _diagnose(
    case: Case, refusal: Refusal, reason: str, answer_to: Callable[[Job], Answer] | None
) -> Diagnosis:
    if diagnosis := setting_diagnosis(case, f"{reason}\n{refusal.exception}"):
        return diagnosis
    site = find_site(case, refusal, reason)
    if site is None:
        return Diagnosis("MindSpore refuses the case", ())
    if "frontend/parallel/" not in refusal.exception or site.layer.kind == "cell":
        return operand_diagnosis(site, reason)
    if not _ABOUT_THE_STRATEGY.search(refusal.exception):
        return Diagnosis(f"MindSpore gave up while sharding {site.subject}", site.keys)
    trials = _Trials(case, site, refusal.rank, answer_to)
    for diagnosis in strategy_diagnoses(site, reason):
        working = trials.working(diagnosis.candidates)
        if working or not diagnosis.guess:
            break
    assert diagnosis is not None
    message = diagnosis.message
    if site.strategy is not None and not site.is_written:
        message += f" (MindSpore chose the strategy {written(site.strategy)} itself)"
    return Diagnosis(message, diagnosis.keys, _suggestion(site, working) or diagnosis.fix)


class _Trials:
    """Compiles the whole case with another strategy for one layer, a bounded number of times."""

    def __init__(
        self, case: Case, site: Site, rank: int, answer_to: Callable[[Job], Answer] | None
    ) -> None:
        self._site, self._answer_to = site, answer_to
        self._ranks = tuple(dict.fromkeys((rank, *case.ranks)))
        self._limit = _TRIALS if len(layers_by_path(case.program)) < _LARGE else _TRIALS_WHEN_LARGE
        self._compiles: dict[Strategy, bool] = {}

    def working(self, candidates: Iterable[Strategy]) -> list[Strategy]:
        found: list[Strategy] = []
        for strategy in dict.fromkeys(candidates):
            unsplit = all(slices == 1 for splits in strategy for slices in splits)
            if len(found) == _SUGGESTIONS or (found and unsplit and not self._near(strategy)):
                continue
            if strategy != self._site.strategy and self._compile(strategy):
                found.append(strategy)
        return found

    def _near(self, strategy: Strategy) -> bool:
        return len(_changes(self._site, strategy) or ()) == 1

    def _compile(self, strategy: Strategy) -> bool:
        if strategy not in self._compiles:
            layer = self._site.rewritten(strategy)
            spent = len(self._compiles) >= self._limit
            if spent or not (strategy and layer and self._answer_to):
                return False
            answer = self._answer_to(CompileJob(self._site.program_with(layer), self._ranks))
            self._compiles[strategy] = isinstance(answer, Compiled)
        return self._compiles[strategy]


def _suggestion(site: Site, working: Sequence[Strategy]) -> str:
    if not working:
        return ""
    changes = [_changes(site, strategy) or {} for strategy in working]
    one_entry = len({entry for change in changes for entry in change}) == 1 and all(changes)
    if site.layer.layout is not None:
        layers = (site.rewritten(strategy) for strategy in working)
        return f"try `layout: {written(next(layer.layout for layer in layers if layer))}`"
    if site.is_written and one_entry:
        return f"try {listed(sorted(n for change in changes for n in change.values()), 'or')}"
    if site.is_written:
        return f"try {listed([written(strategy) for strategy in working[:2]], 'or')}"
    return f"try `strategy: {written({site.inner: working[0]} if site.inner else working[0])}`"


def _changes(site: Site, strategy: Strategy) -> dict[tuple[int, int], int] | None:
    """None if the strategy has another form than the refused one."""
    old = site.strategy or ()
    if [len(splits) for splits in old] != [len(splits) for splits in strategy]:
        return None
    return {
        (operand, dimension): new
        for operand, splits in enumerate(strategy)
        for dimension, new in enumerate(splits)
        if new != old[operand][dimension]
    }
