"""A deep model's figures, from shallow compiles of a few of its stages.

Equal layers cost the same, so a stage's time and bytes lie on a line over its number of layers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from shardcase.case.case import Case, Expectations
from shardcase.compare.peak_lines import PeakLines, along_line
from shardcase.compare.row import Row, batch_of, most_sent
from shardcase.compare.stacks import Stack
from shardcase.protocol.metrics import MAX_MEMORY
from shardcase.protocol.plan import Plan
from shardcase.verdict.fitting import fit_of
from shardcase.verdict.result import Result
from shardcase.verdict.step_time import StepTime, step_time

_DEPTHS = (1, 2, 3, 4)
"""The numbers of layers to try in each chunk of a sampled stage."""


@dataclass(frozen=True)
class _Sample:
    """Two compiles. In the second, each chunk of a sampled stage has one more layer."""

    depth: int
    """The layers in such a chunk, in the second compile."""
    result: Result
    pairs: dict[int, tuple[Plan, Plan]]
    """By stage."""


def saves_time(stack: Stack) -> bool:
    """Each rank compiles the layers of all stages, so the work is their product."""
    at_least = _DEPTHS[: 2 if stack.is_regular else 3]
    layers = sum(sum(_by_stage(stack, depth)) for depth in at_least) * stack.chunks
    return 2 * layers * len(_sampled_stages(stack)) < sum(stack.layers) * len(stack.layers)


def extrapolate(case: Case, stack: Stack, judge: Callable[[Case], Result]) -> Row | None:
    """None if shallow compiles can't stand for the case. That says nothing about the case."""
    stage_size = case.program.device_num // len(stack.layers)
    ranks = {stage: stage * stage_size for stage in _sampled_stages(stack)}
    with_budgets = {block.rank for block in case.expect.plans if MAX_MEMORY in block.budgets}
    if with_budgets - {None, *ranks.values()} or not (sample := _sample(stack, ranks, judge)):
        return None
    plans, cautious_plans = [], []
    for stage, (first, second) in sample.pairs.items():
        lines, steps = PeakLines(first, second), _steps(stack, sample, stage)
        plans.append(Plan(first.rank, memory=lines.estimate(steps)))
        # Some chunks keep the activations of more micro-batches than others do.
        to_deepest_chunk = max(stack.by_chunk[stage]) - sample.depth
        cautious_plans.append(Plan(first.rank, memory=lines.cautious(to_deepest_chunk)))
    fit, cautious_fit = fit_of(case, plans), fit_of(case, cautious_plans)
    return Row(
        replace(sample.result, case=case, plans=()),
        compiled=True,
        fit=fit,
        time=_step_time(case, stack, sample),
        sent=_most_sent(stack, sample),
        batch=batch_of(case),
        extrapolated=True,
        too_close=bool(fit and fit.fits and cautious_fit and not cautious_fit.fits),
    )


def _sample(stack: Stack, ranks: dict[int, int], judge: Callable[[Case], Result]) -> _Sample | None:
    """Adds layers until each costs the same. The first few may differ, or all of them."""
    results: list[Result] = []
    earlier = None
    for depth in _DEPTHS:
        case = stack.with_depths(_by_stage(stack, depth))
        case = replace(case, ranks=tuple(ranks.values()), expect=Expectations(), xfail=None)
        results.append(result := judge(case))
        if len(result.plans) != len(ranks) or not result.outcome.good:
            return None
        if len(results) < 2:
            continue
        pairs = dict(zip(ranks, zip(results[-2].plans, result.plans, strict=True), strict=True))
        sample = _Sample(depth, replace(result, cached=all(r.cached for r in results)), pairs)
        is_confirmed = stack.is_regular or (earlier and _confirms(stack, sample, earlier))
        if is_confirmed and not any(PeakLines(*pair).layers_differ for pair in pairs.values()):
            return sample
        earlier = sample
    return None


def _confirms(stack: Stack, sample: _Sample, earlier: _Sample) -> bool:
    return all(
        PeakLines(*pair).confirms(PeakLines(*earlier.pairs[stage]), _steps(stack, sample, stage))
        for stage, pair in sample.pairs.items()
    )


def _steps(stack: Stack, sample: _Sample, stage: int) -> float:
    """How many layers a stage really has in an average chunk, beyond those that were compiled."""
    return stack.layers[stage] / stack.chunks - sample.depth


def _sampled_stages(stack: Stack) -> list[int]:
    """The worst stage is one of these. The last holds the loss. Any other keeps no more
    micro-batches than those before it, so it must have more layers than they have to be worse."""
    sampled = {0, len(stack.layers) - 1, *stack.other_stages}
    for stage, chunks in enumerate(stack.by_chunk):
        earlier = stack.by_chunk[:stage]
        if not any(all(map(int.__le__, chunks, other)) for other in earlier):
            sampled.add(stage)
    return sorted(sampled)


def _by_stage(stack: Stack, depth: int) -> list[int]:
    sampled = _sampled_stages(stack)
    return [depth if stage in sampled else 1 for stage in range(len(stack.layers))]


def _most_sent(stack: Stack, sample: _Sample) -> int | None:
    """A stage that was not sampled sends what its layers do, and passes tensors both ways."""
    if most_sent([plan for pair in sample.pairs.values() for plan in pair]) is None:
        return None
    ends = {"forward": sample.pairs[0][1], "backward": sample.pairs[len(stack.layers) - 1][1]}
    passed_on = sum(
        item.bytes or 0
        for direction, plan in ends.items()
        for item in plan.collectives
        if (item.op, item.direction) == ("Send", direction)
    )
    sizes = []
    for stage, layers in enumerate(stack.layers):
        first, second = (plan.comm_bytes or 0 for plan in sample.pairs.get(stage, sample.pairs[0]))
        if stage in sample.pairs:
            sizes.append(along_line(first, second, _steps(stack, sample, stage)))
        else:
            sizes.append(passed_on + (second - first) * layers / stack.chunks)
    return round(max(sizes))


def _step_time(case: Case, stack: Stack, sample: _Sample) -> StepTime:
    """The busiest stage sets the pace. It waits once for a micro-batch to pass all the others."""
    times = []
    for stage in range(len(stack.layers)):
        pair = sample.pairs.get(stage, sample.pairs[0])
        times.append(_time_alone(case, pair, _steps(stack, sample, stage)))
        if times[-1].seconds is None:
            return times[-1]
    busy = [time.compute + time.communication for time in times]
    waiting = (sum(busy) - max(busy)) / (stack.micro_batches * stack.chunks)
    return replace(times[busy.index(max(busy))], seconds=max(busy) + waiting, waiting=waiting)


def _time_alone(case: Case, pair: Sequence[Plan], steps: float) -> StepTime:
    """As if the stage never had to wait for another one."""
    alone = (replace(plan, stages=1) for plan in pair)
    first, second = (step_time([plan], case.hardware) or StepTime() for plan in alone)
    if first.seconds is None or second.seconds is None:
        return first if first.seconds is None else second
    compute = along_line(first.compute, second.compute, steps)
    talk = max(along_line(first.communication, second.communication, steps), 0)
    return replace(second, seconds=compute + talk, compute=compute, communication=talk)
