"""Which combinations of the layers' strategies to compile next, by estimates from earlier trials.

A survey changes one layer at a time, so it measures what each strategy adds by itself. What it
can't measure is the redistribution between two layers that both change. That is guessed from
their splits until a trial has had the pair.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest

from shardcase.program.model import Strategy
from shardcase.protocol.plan import LayerPlan, Operand
from shardcase.search.trials import Choice, Cost, Trial, Trials

Options = Mapping[Strategy | None, Trial]
Point = tuple[float, float]
"""Bytes sent, and parameter bytes."""

_BEAM = 240
_MOST_STEPS = 400_000
_BITS = "8", "16", "32", "64", "128"


@dataclass
class _Link:
    """The redistributions between two swept layers."""

    producer: int
    consumer: int
    edges: list[tuple[str, str]] = field(default_factory=list)
    sent: dict[tuple[Strategy | None, Strategy | None], float] = field(default_factory=dict)

    def measured(self, cost: Cost) -> float:
        return sum(cost.moved.get(edge, 0) for edge in self.edges)


class Estimates:
    def __init__(self, trials: Trials, base: Trial, options: Sequence[Options]) -> None:
        assert base.cost is not None
        self._options = options
        self._passes = 1 if trials.case.program.step == "forward" else 2
        self._links = _links(trials, base.cost, options)
        compiled = [(t.choice, t.cost) for t in trials.done.values() if t.compiles and t.cost]
        for link in self._links:
            for choice, cost in compiled:
                link.sent[choice[link.producer], choice[link.consumer]] = link.measured(cost)
        self._start = self._cost_without_links(base)
        self._own = [{s: self._added_by(trial) for s, trial in own.items()} for own in options]
        self._peak = base.cost.peak or 0
        self._own_peaks = [{s: self._peak_added_by(t) for s, t in own.items()} for own in options]
        self._links_ending_at: list[list[_Link]] = [[] for _ in options]
        for link in self._links:
            self._links_ending_at[max(link.producer, link.consumer)].append(link)

    def of(self, choice: Choice) -> Point:
        point = self._start
        for index in range(len(choice)):
            point = self._extended(point, choice, index)
        return point

    def peak_of(self, choice: Choice) -> int:
        """A rough guess of the peak memory: as if what each layer's strategy changes added up."""
        return self._peak + sum(own[s] for own, s in zip(self._own_peaks, choice, strict=True))

    def leanest(self) -> Choice:
        """For each layer, the strategy that lowered the peak the most."""
        return tuple(min(own, key=own.__getitem__) for own in self._own_peaks)

    def promising(self) -> list[Choice]:
        """The choices with the lowest estimates.

        A beam search adds one layer at a time, and keeps the cheapest partial choices for each
        amount of parameter bytes.
        """
        width = max(8, min(_BEAM, _MOST_STEPS // sum(map(len, self._own))))
        beam: list[tuple[Point, Choice]] = [(self._start, ())]
        for index, own in enumerate(self._own):
            longer = ((point, (*start, strategy)) for point, start in beam for strategy in own)
            scored = [(self._extended(point, choice, index), choice) for point, choice in longer]
            scored.sort(key=lambda entry: entry[0])
            beam = [*islice(self._varied(scored, index), width)]
        return [choice for _, choice in beam]

    def neighbours(self, choice: Choice) -> Iterator[Choice]:
        if all(strategy in own for strategy, own in zip(choice, self._own, strict=True)):
            for index, own in enumerate(self._own):
                yield from ((*choice[:index], other, *choice[index + 1 :]) for other in own)

    def _varied(
        self, scored: Iterable[tuple[Point, Choice]], index: int
    ) -> Iterator[tuple[Point, Choice]]:
        """Orders partial choices so that each amount of parameter bytes gets a turn.

        If several are the same to the layers that follow, only the best two are kept.
        """
        ends = (sorted((link.producer, link.consumer)) for link in self._links)
        visible = sorted({first for first, last in ends if first <= index < last})
        groups: dict[int, list[tuple[Point, Choice]]] = defaultdict(list)
        seen: dict[object, int] = defaultdict(int)
        for point, choice in scored:
            key = point[1], *(choice[i] for i in visible)
            seen[key] += 1
            if seen[key] <= 2 or not visible:
                groups[round(4 * math.log2(max(point[1], 1)))].append((point, choice))
        rows = zip_longest(*(groups[level] for level in sorted(groups)))
        return filter(None, chain.from_iterable(rows))

    def _extended(self, point: Point, choice: Choice, index: int) -> Point:
        sent, held = self._own[index][choice[index]]
        for link in self._links_ending_at[index]:
            pair = choice[link.producer], choice[link.consumer]
            if pair not in link.sent:
                gives = self._options[link.producer][pair[0]].layers[link.producer]
                takes = self._options[link.consumer][pair[1]].layers[link.consumer]
                guess = _gathered(gives, pair[0], takes, pair[1])
                link.sent[pair] = guess * len(link.edges) * self._passes
            sent += link.sent[pair]
        return point[0] + sent, point[1] + held

    def _added_by(self, trial: Trial) -> Point:
        sent, held = self._cost_without_links(trial)
        return sent - self._start[0], held - self._start[1]

    def _peak_added_by(self, trial: Trial) -> int:
        return trial.cost.peak - self._peak if trial.cost and trial.cost.peak else 0

    def _cost_without_links(self, trial: Trial) -> Point:
        assert trial.cost is not None
        sent, held = trial.cost.mean
        return sent - sum(link.measured(trial.cost) for link in self._links), held


def _links(trials: Trials, base: Cost, options: Sequence[Options]) -> list[_Link]:
    """The pairs of swept layers that have a redistribution between them.

    A Reshape may hide the layer at one end. It is then the layer whose survey changed the bytes.
    """
    index_of = {path: index for index, slot in enumerate(trials.slots) for path in slot.paths}
    changed_by: dict[tuple[str, str], dict[int, None]] = defaultdict(dict)
    for index, surveyed in enumerate(options):
        for cost in (trial.cost for trial in surveyed.values() if trial.cost):
            for edge in {**base.moved, **cost.moved}:
                if base.moved.get(edge) != cost.moved.get(edge):
                    changed_by[edge][index] = None
    links: dict[tuple[int, int], _Link] = {}
    for edge, changers in changed_by.items():
        producer, consumer = index_of.get(edge[0]), index_of.get(edge[1])
        hidden = [index for index in changers if index not in (producer, consumer)]
        if producer is None and hidden:
            producer = hidden.pop(0)
        if consumer is None and hidden:
            consumer = hidden.pop()
        if producer is not None and consumer is not None and producer != consumer:
            link = links.setdefault((producer, consumer), _Link(producer, consumer))
            link.edges.append(edge)
    return [*links.values()]


def _gathered(
    gives: LayerPlan | None, made: Strategy | None, takes: LayerPlan | None, taken: Strategy | None
) -> float:
    """The bytes to gather one layer's output until the next one can slice it."""
    if not (gives and gives.outputs and takes):
        return 0
    output = gives.outputs[0]
    elements = abs(math.prod(output.shape))
    have = _slices(output, gives, (made or ((),))[0])
    shares = []
    for operand, written in zip_longest(takes.inputs, (taken or ())[: len(takes.inputs)]):
        if abs(math.prod(operand.shape)) == elements:
            want = _slices(operand, takes, written or ())
            common = math.prod(math.gcd(n, want.get(place, 1)) for place, n in have.items())
            share = 1 / common - 1 / math.prod(have.values())
            shares.append((operand.shape != output.shape, share))
    bits = next((int(bits) for bits in reversed(_BITS) if output.dtype.endswith(bits)), 8)
    return min(shares, default=(True, 0))[1] * elements * bits / 8


def _slices(operand: Operand, plan: LayerPlan, splits: Sequence[int]) -> dict[int, int]:
    """The number of slices of each split dimension.

    Its key is the product of the dimensions before it, because a Reshape does not change that.
    """
    if operand.axes is not None and plan.device_matrix:
        matrix = plan.device_matrix
        splits = [math.prod(matrix[axis] for axis in axes) for axes in operand.axes]
    return {math.prod(operand.shape[:d]): n for d, n in enumerate(splits) if n > 1}
