"""Which strategies one layer takes, learnt by changing that layer alone in a choice that compiles.

Most candidates are refused, so their order matters. Cuts through the operands are tried one by one,
then the accepted cuts together, and only then everything else.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from shardcase.program.model import Strategy
from shardcase.search.candidates import Cut, Space, cuts_in
from shardcase.search.trials import Choice, Trial, Trials

_Round = tuple[Iterator[Strategy], bool]
"""Candidates that don't depend on each other's trials, and whether to expect refusals."""


class Survey:
    def __init__(
        self, trials: Trials, base: Choice, index: int, space: Space, accepted: dict[Cut, bool]
    ) -> None:
        """Layers with the same operator share `accepted`, so that a refused cut is tried once."""
        self._trials, self._base, self._index, self._space = trials, base, index, space
        self._accepted = accepted
        self._tried: dict[Strategy | None, None] = {base[index]: None}
        self._likely = self._likely_rounds()
        self._round: _Round | None = (iter(()), False)
        """A round is held until it is used up, because the next one is made from its trials."""
        self._rest = iter(space)

    @property
    def options(self) -> dict[Strategy | None, Trial]:
        """The strategies that compiled, each with its trial."""
        trials = {strategy: self._trials.done.get(self._with(strategy)) for strategy in self._tried}
        return {strategy: trial for strategy, trial in trials.items() if trial and trial.compiles}

    @property
    def tried(self) -> int:
        """How many of the space's candidates were compiled."""
        return sum(s is not None and s in self._space for s in self._tried)

    @property
    def complete(self) -> bool:
        return self.tried == self._space.size

    def advance(self, most: int, *, likely_only: bool = False) -> None:
        """Compiles at most `most` more candidates."""
        stop = max(self._trials.left - most, 0)
        while self._trials.left > stop and self._round:
            if not self._run(*self._round, stop):
                self._round = next(self._likely, None)
        if not likely_only:
            self._run(self._rest, True, stop)

    def _run(self, candidates: Iterator[Strategy], doubtful: bool, stop: int) -> bool:
        """Tries candidates until `stop` trials are left. Returns False if they run out first."""
        fresh = (strategy for strategy in candidates if strategy not in self._tried)
        while self._trials.left > stop:
            if not (batch := [*islice(fresh, self._trials.left - stop)]):
                return False
            try:
                self._trials.run(map(self._with, batch), doubtful=doubtful)
            finally:
                self._tried.update((s, None) for s in batch if self._with(s) in self._trials.done)
        return True

    def _with(self, strategy: Strategy | None) -> Choice:
        return (*self._base[: self._index], strategy, *self._base[self._index + 1 :])

    def _likely_rounds(self) -> Iterator[_Round]:
        space, start = self._space, self._base[self._index]
        yield iter([space.unsplit]), False
        known = cuts_in(start) if start is not None and start in space else ()
        plain = [*dict.fromkeys(chain(known, space.aligned_cuts()))]
        yield from self._learn(plain, 0)
        yield from self._learn([*space.equal_cuts()], 0)
        # Some operators take a split only if it uses every device.
        yield from self._learn(plain, -1)
        yield from self._learn([*space.all_cuts()], 0)

    def _learn(self, cuts: Sequence[Cut], factor_index: int) -> Iterator[_Round]:
        """Tries each cut alone, then the accepted ones together."""
        space = self._space
        retry = factor_index != 0 and sum(self._accepted.values()) < 2
        settled = {cut for cut, accepted in self._accepted.items() if accepted or not retry}
        probes = {
            cut: space.strategy([(cut, factors[factor_index])])
            for cut in cuts
            if cut not in settled and (factors := space.factors(cut))
        }
        yield iter(probes.values()), True
        options = self.options
        self._accepted.update((cut, strategy in options) for cut, strategy in probes.items())
        usable = [cut for cut, accepted in self._accepted.items() if accepted]
        yield space.combined([cut for cut in usable if space.factors(cut)]), False
