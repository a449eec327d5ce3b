"""Compares plans with what a case expects of them, and reports every difference."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from shardcase.case.case import Case, PlanExpectation
from shardcase.case.expected_layouts import layouts_in, same_layout, written_layout
from shardcase.case.matching import description, matching_paths, may_name_a_part
from shardcase.problem import Keys, Problem
from shardcase.program.paths import layers_by_path, lies_in, matches
from shardcase.protocol.metrics import BUDGETS, missed_budgets
from shardcase.protocol.plan import Collective, Plan, count_by_op
from shardcase.verdict.eager_expectations import without_graph_keys
from shardcase.verdict.miss import Miss
from shardcase.verdict.pattern_misses import misspelt_names, pattern_misses, unknown_communication
from shardcase.verdict.result import Outcome
from shardcase.words import did_you_mean, listed, tallied, written


def misses(case: Case, plans: Sequence[Plan]) -> Iterator[tuple[Outcome, Problem]]:
    """A problem for each expectation that does not hold, with the outcome that it leads to."""
    is_eager = any(plan.eager for plan in plans)
    for block in case.expect.plans:
        chosen = [plan for plan in plans if block.applies_to(plan)]
        block, unseen = without_graph_keys(block) if is_eager else (block, [])
        on_ranks = [*unseen, *_rank_misses(block, chosen, name_ranks=len(plans) > 1)]
        unknown = [*_names_without_match(case, block, chosen), *misspelt_names(block, chosen)]
        # A pattern with a wrong name matches nothing, and to say that too would only distract.
        pointless = {miss.keys[:2] for miss in unknown}
        for miss in (*(miss for miss in on_ranks if miss.keys not in pointless), *unknown):
            place = case.source.place((*block.keys, *miss.keys))
            yield miss.outcome, Problem(miss.message, place, miss.fix, miss.details)


def _rank_misses(
    block: PlanExpectation, plans: Sequence[Plan], *, name_ranks: bool
) -> Iterator[Miss]:
    """If several ranks miss an expectation in the same way, that is one miss."""
    alike: dict[tuple[Keys, str], tuple[Miss, list[int]]] = {}
    for plan in plans:
        for miss in _plan_misses(block, plan):
            alike.setdefault((miss.keys, miss.message), (miss, []))[1].append(plan.rank)
    for miss, ranks in alike.values():
        where = f"on rank{'s' * (len(ranks) > 1)} {listed(ranks)}, " if name_ranks else ""
        yield replace(miss, message=where + miss.message)


def _plan_misses(block: PlanExpectation, plan: Plan) -> Iterator[Miss]:
    for pattern, strategy in block.strategies.items():
        for paths, found in _differing(plan.strategies, pattern, strategy):
            message = f"{paths} got the strategy {written(found)}, expected {written(strategy)}"
            yield Miss(message, keys=("strategies", pattern))
    for pattern, shape in block.slices.items():
        for paths, found in _differing(plan.slices, pattern, shape):
            held = "is not held" if found is None else f"is held as {written(found)}"
            wanted = "it to be held elsewhere" if shape is None else written(shape)
            fix = "a stage holds only its own parameters: use `ranks`" if found is None else ""
            yield Miss(f"{paths} {held}, expected {wanted}", keys=("slices", pattern), fix=fix)
    if isinstance(block.collectives, dict):
        yield from _count_misses(block.collectives, plan)
    yield from _layout_misses(block, plan)
    yield from pattern_misses(block, plan)
    yield from _budget_misses(block, plan)


def _layout_misses(block: PlanExpectation, plan: Plan) -> Iterator[Miss]:
    layouts = layouts_in(plan) if block.layouts else {}
    for pattern, wanted in block.layouts.items():
        keys = ("layouts", pattern)
        for paths, found in _differing(layouts, pattern, wanted.layout):
            if found is None:
                message = f"the compiler does not show the layout of {paths}"
                fix = "name a parameter, an input, or a layer that `explain` shows a layout for"
                yield Miss(message, keys=keys, fix=fix, outcome=Outcome.UNVERIFIED)
            elif not same_layout(found, wanted.layout):
                has, expected = (written(written_layout(x, wanted)) for x in (found, wanted.layout))
                yield Miss(f"{paths} has the layout {has}, expected {expected}", keys=keys)


def _differing(found: Mapping[str, Any], pattern: str, wanted: Any) -> Iterator[tuple[str, Any]]:
    paths: dict[Any, list[str]] = defaultdict(list)
    for path in matching_paths(found, pattern):
        if found[path] != wanted:
            paths[found[path]].append(path)
    for value, (first, *others) in paths.items():
        yield f"`{first}`" + (f" (and {len(others)} more)" if others else ""), value


def _names_without_match(
    case: Case, block: PlanExpectation, plans: Sequence[Plan]
) -> Iterator[Miss]:
    """Names that match nothing, which must not pass.

    All plans are searched together, because in a pipeline only one stage has each layer.
    """
    parameters = {path: None for plan in plans for path in plan.slices}
    for pattern in block.slices:
        if not matching_paths(parameters, pattern):
            yield _unknown_name(("slices", pattern), "parameter", pattern, parameters)
    if block.layouts:
        tensors = {path: None for plan in plans for path in layouts_in(plan)}
        for pattern in block.layouts:
            if not matching_paths(tensors, pattern):
                yield _no_layout(case, pattern, tensors)
    sharded = {path: None for plan in plans for path in plan.strategies}
    unmatched = [pattern for pattern in block.strategies if not matching_paths(sharded, pattern)]
    patterns = block.collectives if isinstance(block.collectives, tuple) else ()
    if not unmatched and not patterns:
        return
    # The layers beside a script only say what it must compute.
    layers, inputs = ({}, {}) if case.code else (layers_by_path(case.program), case.program.inputs)
    known = {**layers, **{path: None for plan in plans for path in plan.layers}}
    unscoped = [path for plan in plans for path in plan.unscoped_layers]
    for pattern in unmatched:
        keys = ("strategies", pattern)
        if not any(lies_in(pattern, path) for path in sharded) and (
            may_name_a_part(pattern, unscoped)
            or any(matches(pattern, path) or pattern.startswith(f"{path}.") for path in unscoped)
        ):
            message = (
                f"can't tell whether `{pattern}` got a strategy: MindSpore does not say which "
                "layer called some Tensor methods, such as `x.sum(axis=0)`"
            )
            fix = "call the function of `ops` or `mint` in place of the method"
            yield Miss(message, keys=keys, fix=fix, outcome=Outcome.UNVERIFIED)
        elif not matching_paths(known, pattern):
            yield _unknown_name(keys, "layer", pattern, known)
        else:
            inside = [f"`{path}`" for path in sharded if lies_in(pattern, path)]
            fix = f"name what is inside: {listed(inside)}" if inside else ""
            fix = fix or _why_no_strategy(case, plans)
            yield Miss(f"the compiler applied no strategy to `{pattern}`", keys=keys, fix=fix)
    causes = {
        path or "": None
        for plan in plans
        for item in plan.communication
        for path in (item.layer, *item.possible_layers)
    }
    names = {**known, **parameters, **causes, **inputs}
    for index, entry in enumerate(patterns):
        if entry.layer and not any(lies_in(entry.layer, path) for path in names):
            yield _unknown_name(("collectives", index, "layer"), "layer", entry.layer, names)


def _no_layout(case: Case, pattern: str, tensors: Iterable[str]) -> Miss:
    inside = [f"`{path}`" for path in tensors if lies_in(pattern, path)]
    if case.code and not inside:
        return _unknown_name(("layouts", pattern), "layer or parameter", pattern, tensors)
    fix = f"name what is inside: {listed(inside)}" if inside else did_you_mean(pattern, tensors)
    fix = fix or "it needs an auto-parallel mode, and in a pipeline a rank of its stage"
    return Miss(f"the compiler gave `{pattern}` no layout", keys=("layouts", pattern), fix=fix)


def _why_no_strategy(case: Case, plans: Sequence[Plan]) -> str:
    if not case.code and not case.program.auto_parallel:
        return "strategies need `parallel_mode: semi_auto_parallel` or `auto_parallel`"
    if any(plan.stages > 1 for plan in plans):
        return "compile a rank of the layer's stage"
    return "the layer was folded away, takes none (as Reshape), or is several nodes that differ"


def _unknown_name(keys: Keys, kind: str, name: str, known: Iterable[str]) -> Miss:
    fix = did_you_mean(name, known)
    return Miss(f"no {kind} is called `{name}`", keys=keys, fix=fix, outcome=Outcome.INVALID)


def _count_misses(wanted: Mapping[str, int], plan: Plan) -> Iterator[Miss]:
    """Compares the number of collectives of each kind.

    On a device an unknown node may become any collective. With one, only too many is a sure miss.
    """
    found = Counter(count_by_op(plan.collectives))
    wrong = {op for op in (*found, *wanted) if found[op] != wanted.get(op, 0)}
    if plan.unknown_collectives and all(found[op] < wanted.get(op, 0) for op in wrong):
        yield unknown_communication(plan)
    elif wrong:
        message = f"the collectives are {written(found)}, expected {written(dict(wanted))}"
        details = _described(item for item in plan.collectives if item.op in wrong)
        yield Miss(message, keys=("collectives",), details=details)


def _budget_misses(block: PlanExpectation, plan: Plan) -> Iterator[Miss]:
    for key, found in missed_budgets(block.budgets, plan):
        metric, limit = BUDGETS[key], block.budgets[key]
        if found.exceeds(limit):
            message = f"{metric.statement} {found} {metric.unit}, over the budget of {limit:,}"
            largest = sorted(found.collectives, key=lambda item: -(item.bytes or 0))
            yield Miss(message, keys=(key,), details=found.details or _described(largest))
        else:
            yield Miss(
                f"the {metric.noun} can't be counted: {found.why_unknown}",
                keys=(key,),
                fix=found.fix,
                outcome=Outcome.UNVERIFIED,
                details=_described(item for item in found.collectives if item.bytes is None),
            )


def _described(collectives: Iterable[Collective]) -> tuple[str, ...]:
    return tallied(map(description, collectives))
