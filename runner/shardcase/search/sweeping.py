"""Runs a sweep. It tries every candidate if the budget allows, and otherwise searches."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NoReturn

from shardcase.case.case import Case
from shardcase.program.model import Strategy
from shardcase.protocol import encode
from shardcase.protocol.answers import Compiled
from shardcase.protocol.jobs import CompileJob
from shardcase.protocol.metrics import BUDGETS, PEAK_MEMORY
from shardcase.run import Session
from shardcase.search.candidates import Cut
from shardcase.search.combine import Estimates
from shardcase.search.ranking import Coverage, SweepResult, SweptLayer, limits, pareto_front, ranked
from shardcase.search.slots import SweepError, with_strategies
from shardcase.search.start import CannotStart, check_case, find_start, in_mode, verdict_on
from shardcase.search.survey import Survey
from shardcase.search.trials import RANKED_BY, Choice, Trial, Trials
from shardcase.words import counted

SEARCH_MODES = ("recursive_programming", "dynamic_programming", "sharding_propagation")
AS_WRITTEN = "as written"

_SURVEY_SHARE = 0.6
_ROUNDS, _SMALLEST_ROUND = 30, 12
_SEARCH_MODE_SECONDS = 60.0
_MOST_EXPLORED = 6
_FEW_LAYERS = 10


class Sweep:
    """The sweep of one case. It may raise SweepError or CannotStart.

    After Ctrl-C, `result` holds the trials that had finished.
    """

    def __init__(self, session: Session, case: Case, patterns: Sequence[str], budget: int) -> None:
        check_case(case, patterns)
        self._session, self._written = session, case
        self._start = start = find_start(session, case, patterns)
        self._trials = Trials(session, start.case, start.slots, budget)
        self._untouched: Choice = (None,) * len(start.slots)
        self._references = {AS_WRITTEN: self._trials.read(self._untouched, start.as_written)}
        self._surveys: list[Survey] = []
        self._coverage: Coverage = "searched"
        self._finished = False
        self.candidates = math.prod(space.size for space in start.spaces)
        if len(start.slots) > max(budget, _FEW_LAYERS):
            raise SweepError(
                f"the sweep is too large: a budget of {budget:,} can't even try one other strategy "
                f"for each of {counted(len(start.slots), 'layer')}; choose some with --layer, "
                f"or give --budget {20 * len(start.slots)}"
            )

    def run(
        self,
        on_trial: Callable[[], None] = lambda: None,
        search_modes: Sequence[str] = SEARCH_MODES,
    ) -> SweepResult:
        self._trials.on_trial = on_trial
        self._references.update(
            self._session.map(lambda m: (m, self._try_search_mode(m)), search_modes)
        )
        if self.candidates <= self._trials.left:
            self._trials.run(itertools.product(*self._start.spaces), doubtful=True)
            self._coverage = "enumerated"
            self._try_as_written()
        else:
            self._search()
        self._check_other_layers()
        self._finished = True
        return self.result

    @property
    def result(self) -> SweepResult:
        start, trials = self._start, tuple(self._trials.done.values())
        layers = []
        for index, (slot, space) in enumerate(zip(start.slots, start.spaces, strict=True)):
            compiled: dict[Strategy, bool] = defaultdict(bool)
            for trial in trials:
                if (strategy := trial.choice[index]) is not None and strategy in space:
                    compiled[strategy] |= trial.compiles
            counts = space.size, len(compiled), sum(compiled.values())
            layers.append(SweptLayer(slot, start.ops[index], *counts))
        return SweepResult(
            start.case,
            self._session.mindspore,
            tuple(layers),
            trials,
            self._references,
            self._trials.budget,
            self._coverage,
            self._session.options.numerics,
            interrupted=not self._finished,
            notes=start.notes,
        )

    def _check_other_layers(self) -> None:
        """If nothing compiled, the cause may lie with a layer that is not swept."""
        trials = self._trials.done.values()
        paths = [path for slot in self._start.slots for path in slot.paths]
        elsewhere = [t for t in trials if t.blamed and not _is_about(t.blamed, paths)]
        if elsewhere and not any(trial.cost for trial in trials):
            self._give_up(elsewhere[0])

    def _give_up(self, trial: Trial) -> NoReturn:
        case = replace(self._start.case, program=self._trials.program(trial.choice))
        raise CannotStart(verdict_on(self._session, case))

    def _try_search_mode(self, search_mode: str) -> Trial:
        case = self._start.case
        bare = with_strategies(self._written.program, dict.fromkeys(self._start.slots))
        # A search may run for hours on a net that compiles in seconds.
        timeout = min(case.timeout or self._session.options.timeout, _SEARCH_MODE_SECONDS)
        reply = self._session.ask(CompileJob(in_mode(bare, search_mode), case.ranks), timeout)
        return self._trials.read(self._untouched, reply.answer)

    def _try_as_written(self) -> None:
        """Tries the case's own layouts and output strategies, which no candidate can express."""
        if any(slot.may_have_a_layout for slot in self._start.slots):
            self._trials.run([self._untouched])

    def _search(self) -> None:
        trials, base = self._trials, self._base()
        if base is None:
            return
        self._try_as_written()
        shared: dict[str, dict[Cut, bool]] = defaultdict(dict)
        for index, space in enumerate(self._start.spaces):
            layer = self._start.slots[index].written
            kind = encode((self._start.ops[index], layer.attrs, [*map(len, space.shapes)]))
            self._surveys.append(Survey(trials, base.choice, index, space, shared[kind]))
        picks = [trial.applied for trial in self._references.values() if trial.cost]
        trials.run([*map(self._as_candidate, picks)][: trials.left // 4])
        self._survey(math.ceil(trials.left * _SURVEY_SHARE), likely_only=True)
        size = max(_SMALLEST_ROUND, trials.budget // _ROUNDS)
        while trials.left:
            before, front = trials.left, self._front()
            options = [survey.options for survey in self._surveys]
            if math.prod(map(len, options)) <= trials.left:
                trials.run(itertools.product(*options))
                if all(survey.complete for survey in self._surveys):
                    self._coverage = "combined"
                    return
            else:
                trials.run(self._proposals(Estimates(trials, base, options))[:size])
            if self._front() == front:
                self._survey(size)
            if trials.left == before and all(survey.complete for survey in self._surveys):
                return

    def _base(self) -> Trial | None:
        """Finds a first choice that compiles. A layer that is refused gets its next candidate."""
        start, trials = self._start, self._trials
        choice = [*start.strategies]
        others = [self._fallbacks(index) for index in range(len(choice))]
        while trials.left:
            trials.run([tuple(choice)])
            trial = trials.done[tuple(choice)]
            if trial.compiles:
                return trial
            path = trial.blamed
            blamed = [i for i, slot in enumerate(start.slots) if _is_about(path, slot.paths)]
            if path is None:
                blamed = [*range(len(choice))]
            if not blamed:
                self._give_up(trial)
            changes = {i: new for i in blamed for new in itertools.islice(others[i], 1)}
            if not changes:
                return None
            choice = [changes.get(index, old) for index, old in enumerate(choice)]
        return None

    def _fallbacks(self, index: int) -> Iterator[Strategy | None]:
        space = self._start.spaces[index]
        if isinstance(self._start.as_written, Compiled):
            yield None
        yield space.unsplit
        yield None
        for cut in space.aligned_cuts():
            yield from (space.strategy([(cut, n)]) for n in space.factors(cut)[-1:])
        yield from space

    def _as_candidate(self, applied: Choice) -> Choice:
        """The applied strategies, with empty entries for scalars as the candidates have them."""

        def in_form(strategy: Strategy | None, form: Strategy) -> Strategy | None:
            splits = [*filter(None, strategy or ())]
            if len(splits) != len([*filter(None, form)]):
                return strategy
            return tuple(splits.pop(0) if entry else () for entry in form)

        return tuple(map(in_form, applied, (space.unsplit for space in self._start.spaces)))

    def _survey(self, most: int, *, likely_only: bool = False) -> None:
        """Shares `most` trials evenly among the layers, starting with the least tried one.

        Trials that one layer does not need go to the next.
        """
        stop = self._trials.left - most
        waiting = sorted((s for s in self._surveys if not s.complete), key=lambda s: s.tried)
        for _ in range(2):
            for position, survey in enumerate(waiting):
                share = math.ceil((self._trials.left - stop) / (len(waiting) - position))
                survey.advance(share, likely_only=likely_only)

    def _front(self) -> list[Trial]:
        return pareto_front(ranked(self._trials.done.values()))

    def _proposals(self, estimates: Estimates) -> list[Choice]:
        """Choices to try next. Those that may keep the budgets and join the front come first."""
        done = self._trials.done
        front = [*{trial.cost.point: trial for trial in self._front()[::-1] if trial.cost}.values()]
        near = (estimates.neighbours(trial.choice) for trial in front[-_MOST_EXPLORED:])
        limit_of = {BUDGETS[key].name: n for key, n in limits(self._start.case).items()}
        lean = self._lean_choices(estimates) if PEAK_MEMORY.name in limit_of else ()
        choices = dict.fromkeys(itertools.chain(estimates.promising(), *near, lean))
        points = {choice: estimates.of(choice) for choice in choices if choice not in done}
        reached = [trial.cost.mean for trial in front if trial.cost]
        caps = [limit_of.get(metric.name, math.inf) for metric in (*RANKED_BY, PEAK_MEMORY)]

        def excess(*values: float) -> float:
            return sum(max(0, n - cap) / max(n, 1) for n, cap in zip(values, caps, strict=True))

        priority: dict[Choice, tuple[float, bool, int]] = {}
        at_level: dict[tuple[bool, float], int] = defaultdict(int)
        for choice, point in sorted(points.items(), key=lambda item: item[1]):
            beaten = any(sent <= point[0] and held <= point[1] for sent, held in reached)
            at_level[beaten, point[1]] += 1
            over = excess(*point, estimates.peak_of(choice))
            priority[choice] = over, beaten, 0 if beaten else at_level[beaten, point[1]]
        return sorted(priority, key=priority.__getitem__)

    def _lean_choices(self, estimates: Estimates) -> list[Choice]:
        """Choices with a low peak, which the search by bytes sent and held may never come to."""
        peaks = {
            trial.choice: trial.cost.peak
            for trial in self._trials.done.values()
            if trial.compiles and trial.cost and trial.cost.peak
        }
        lowest = sorted(peaks, key=peaks.__getitem__)[:_MOST_EXPLORED]
        return [estimates.leanest(), *itertools.chain(*map(estimates.neighbours, lowest))]


def _is_about(blamed: str | None, paths: Sequence[str]) -> bool:
    """Whether a path is the blamed layer or inside it, as the primitives of an `nn` layer are."""
    return any(path == blamed or path.startswith(f"{blamed}.") for path in paths)
