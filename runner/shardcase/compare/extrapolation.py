"""A deep model's figures, from two shallow compiles of a few of its stages.

Equal layers cost the same, so each figure of a stage lies on a line over its number of layers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from shardcase.case.case import Case, Expectations
from shardcase.compare.row import Row, batch_of, most_sent
from shardcase.compare.stacks import Stack
from shardcase.protocol.costs import MEMORY_PARTS, Memory
from shardcase.protocol.plan import Plan
from shardcase.verdict.fitting import fit_of
from shardcase.verdict.result import Result
from shardcase.verdict.step_time import StepTime, step_time

_DEPTHS = (1, 2)
"""The layers in each chunk of a sampled stage, in the two compiles."""


def saves_time(stack: Stack) -> bool:
    """Each rank compiles the layers of all stages, so the work is their product."""
    sampled = _sampled_stages(stack)
    shallow = sum(sum(_depths(stack, depth)) for depth in _DEPTHS) * stack.chunks * len(sampled)
    return 2 * shallow < sum(stack.layers) * len(stack.layers)


def extrapolate(case: Case, stack: Stack, judge: Callable[[Case], Result]) -> Row | None:
    """None if a shallow compile gives no plans. That says nothing about the real case."""
    stage_size = case.program.device_num // len(stack.layers)
    ranks = {stage: stage * stage_size for stage in _sampled_stages(stack)}
    results = []
    for depth in _DEPTHS:
        shallow = stack.with_depths(_depths(stack, depth))
        shallow = replace(shallow, ranks=tuple(ranks.values()), expect=Expectations(), xfail=None)
        results.append(judge(shallow))
        if len(results[-1].plans) != len(ranks) or not results[-1].outcome.good:
            return None
    lines = {
        stage: _Line(first, second, steps=stack.layers[stage] / stack.chunks - _DEPTHS[0])
        for stage, first, second in zip(ranks, results[0].plans, results[1].plans, strict=True)
    }
    plans = [line.plan() for line in lines.values()]
    return Row(
        replace(results[-1], case=case, plans=(), cached=all(each.cached for each in results)),
        compiled=True,
        fit=fit_of(case, plans),
        time=_step_time(case, stack, lines),
        sent=most_sent(plans),
        batch=batch_of(case),
        extrapolated=True,
    )


def _sampled_stages(stack: Stack) -> list[int]:
    """The worst stage is one of these. The first holds the embedding and the most activations,
    and the last holds the loss, so a stage between them must have more layers to be worse."""
    layers = stack.layers
    deepest = layers.index(max(layers))
    is_deeper = layers[deepest] > max(layers[0], layers[-1])
    return sorted({0, len(layers) - 1, deepest if is_deeper else 0, *stack.other_stages})


def _depths(stack: Stack, depth: int) -> list[int]:
    sampled = _sampled_stages(stack)
    return [depth if stage in sampled else 1 for stage in range(len(stack.layers))]


@dataclass(frozen=True)
class _Line:
    """One stage, at the two depths."""

    first: Plan
    second: Plan
    steps: float
    """How many layers each of its chunks really has beyond the first depth."""

    def value(self, first: float, second: float) -> float:
        return first + (second - first) * self.steps / (_DEPTHS[1] - _DEPTHS[0])

    def plan(self) -> Plan:
        """It has only the peak and the bytes sent."""
        first, second = self.first.comm_bytes, self.second.comm_bytes
        sent = None if first is None or second is None else round(self.value(first, second))
        return Plan(self.first.rank, comm_bytes=sent, memory=self._memory())

    def time(self, case: Case) -> StepTime:
        """As if the stage never had to wait for another one."""
        alone = (replace(plan, stages=1) for plan in (self.first, self.second))
        first, second = (step_time([plan], case.hardware) or StepTime() for plan in alone)
        if first.seconds is None or second.seconds is None:
            return first if first.seconds is None else second
        compute = self.value(first.compute, second.compute)
        talk = max(self.value(first.communication, second.communication), 0)
        return replace(second, seconds=compute + talk, compute=compute, communication=talk)

    def _memory(self) -> Memory | None:
        first, second = self.first.memory, self.second.memory
        if not (first and second):
            return None
        pairs = zip(_high_points(first), _high_points(second), strict=True)
        peak = round(max(self.value(*pair) for pair in pairs))
        why_unknown = first.why_unknown or second.why_unknown
        memory = Memory(None if why_unknown else peak, other=peak, why_unknown=why_unknown)
        if not why_unknown or first.at_most is None or second.at_most is None:
            return memory
        worst_load = (second.by_load or first.by_load)[-1][0]
        at_most = max(round(self.value(first.at_most, second.at_most)), peak)
        return replace(memory, by_load=((1, peak), (worst_load, at_most)))


def _high_points(memory: Memory) -> list[int]:
    """With more layers, the peak may move to where the activations or the gradients are highest."""
    curve: Sequence[Sequence[int]] = memory.curve or [tuple(memory.parts.values())]
    parts = (MEMORY_PARTS.index("activations"), MEMORY_PARTS.index("gradients"))
    highest = (max(curve, key=lambda moment: (moment[part], sum(moment))) for part in parts)
    return [memory.at_least, *map(sum, highest)]


def _step_time(case: Case, stack: Stack, lines: dict[int, _Line]) -> StepTime:
    """The busiest stage sets the pace. It waits once for a micro-batch to pass all the others."""
    times = []
    for stage, layers in enumerate(stack.layers):
        line = lines.get(stage) or replace(lines[0], steps=layers / stack.chunks - _DEPTHS[0])
        times.append(line.time(case))
        if times[-1].seconds is None:
            return times[-1]
    busy = [time.compute + time.communication for time in times]
    waiting = (sum(busy) - max(busy)) / (stack.micro_batches * stack.chunks)
    return replace(times[busy.index(max(busy))], seconds=max(busy) + waiting, waiting=waiting)
