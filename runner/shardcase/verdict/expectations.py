"""Compares plans with what a case expects of them, and reports every difference."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from shardcase.case.case import Case, CollectivePattern, PlanExpectation
from shardcase.case.matching import matching_collectives, matching_paths, may_name_a_part
from shardcase.problem import Finding, Keys, Problem
from shardcase.program.paths import layers_by_path, lies_in, matches
from shardcase.protocol.metrics import BUDGETS, missed_budgets
from shardcase.protocol.plan import Collective, Plan, count_by_op
from shardcase.verdict.result import Outcome
from shardcase.words import counted, did_you_mean, listed, written

_DETAILS = 8


@dataclass(frozen=True)
class _Miss(Finding):
    """An expectation that does not hold. Its keys start at the block of expectations."""

    outcome: Outcome = Outcome.FAILED
    details: tuple[str, ...] = ()


def misses(case: Case, plans: Sequence[Plan]) -> Iterator[tuple[Outcome, Problem]]:
    """A problem for each expectation that does not hold, with the outcome that it leads to."""
    for block in case.expect.plans:
        chosen = [plan for plan in plans if block.applies_to(plan)]
        on_ranks = _rank_misses(block, chosen, name_ranks=len(plans) > 1)
        for miss in (*on_ranks, *_names_without_match(case, block, chosen)):
            place = case.source.place((*block.keys, *miss.keys))
            yield miss.outcome, Problem(miss.message, place, miss.fix, miss.details)


def _rank_misses(
    block: PlanExpectation, plans: Sequence[Plan], *, name_ranks: bool
) -> Iterator[_Miss]:
    """If several ranks miss an expectation in the same way, that is one miss."""
    alike: dict[tuple[Keys, str], tuple[_Miss, list[int]]] = {}
    for plan in plans:
        for miss in _plan_misses(block, plan):
            alike.setdefault((miss.keys, miss.message), (miss, []))[1].append(plan.rank)
    for miss, ranks in alike.values():
        where = f"on rank{'s' * (len(ranks) > 1)} {listed(ranks)}, " if name_ranks else ""
        yield replace(miss, message=where + miss.message)


def _plan_misses(block: PlanExpectation, plan: Plan) -> Iterator[_Miss]:
    for pattern, strategy in block.strategies.items():
        for paths, found in _differing(plan.strategies, pattern, strategy):
            message = f"{paths} got the strategy {written(found)}, expected {written(strategy)}"
            yield _Miss(message, keys=("strategies", pattern))
    for pattern, shape in block.slices.items():
        for paths, found in _differing(plan.slices, pattern, shape):
            held = "is not held" if found is None else f"is held as {written(found)}"
            wanted = "it to be held elsewhere" if shape is None else written(shape)
            fix = "a stage holds only its own parameters: use `ranks`" if found is None else ""
            yield _Miss(f"{paths} {held}, expected {wanted}", keys=("slices", pattern), fix=fix)
    if isinstance(block.collectives, dict):
        yield from _count_misses(block.collectives, plan)
    elif block.collectives:
        yield from _pattern_misses(block.collectives, plan)
    yield from _budget_misses(block, plan)


def _differing(found: Mapping[str, Any], pattern: str, wanted: Any) -> Iterator[tuple[str, Any]]:
    paths: dict[Any, list[str]] = defaultdict(list)
    for path in matching_paths(found, pattern):
        if found[path] != wanted:
            paths[found[path]].append(path)
    for value, (first, *others) in paths.items():
        yield f"`{first}`" + (f" (and {len(others)} more)" if others else ""), value


def _names_without_match(
    case: Case, block: PlanExpectation, plans: Sequence[Plan]
) -> Iterator[_Miss]:
    """Names that match nothing, which must not pass.

    All plans are searched together, because in a pipeline only one stage has each layer.
    """
    parameters = {path: None for plan in plans for path in plan.slices}
    for pattern in block.slices:
        if not matching_paths(parameters, pattern):
            yield _unknown_name(("slices", pattern), "parameter", pattern, parameters)
    sharded = {path: None for plan in plans for path in plan.strategies}
    unmatched = [pattern for pattern in block.strategies if not matching_paths(sharded, pattern)]
    patterns = block.collectives if isinstance(block.collectives, tuple) else ()
    if not unmatched and not patterns:
        return
    known = {**layers_by_path(case.program), **{p: None for plan in plans for p in plan.layers}}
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
            yield _Miss(message, keys=keys, fix=fix, outcome=Outcome.UNVERIFIED)
        elif not matching_paths(known, pattern):
            yield _unknown_name(keys, "layer", pattern, known)
        else:
            inside = [f"`{path}`" for path in sharded if lies_in(pattern, path)]
            fix = f"name what is inside: {listed(inside)}" if inside else _why_no_strategy(case)
            yield _Miss(f"the compiler applied no strategy to `{pattern}`", keys=keys, fix=fix)
    causes = {
        path or "": None
        for plan in plans
        for item in plan.communication
        for path in (item.layer, *item.possible_layers)
    }
    names = {**known, **parameters, **causes, **case.program.inputs}
    for index, entry in enumerate(patterns):
        if entry.layer and not any(lies_in(entry.layer, path) for path in names):
            yield _unknown_name(("collectives", index, "layer"), "layer", entry.layer, names)


def _why_no_strategy(case: Case) -> str:
    if not case.program.auto_parallel:
        return "strategies need `parallel_mode: semi_auto_parallel` or `auto_parallel`"
    if case.program.stages > 1:
        return "compile a rank of the layer's stage"
    return "the layer was folded away, takes none (as Reshape), or is several nodes that differ"


def _unknown_name(keys: Keys, kind: str, name: str, known: Iterable[str]) -> _Miss:
    fix = did_you_mean(name, known)
    return _Miss(f"no {kind} is called `{name}`", keys=keys, fix=fix, outcome=Outcome.INVALID)


def _count_misses(wanted: Mapping[str, int], plan: Plan) -> Iterator[_Miss]:
    """Compares the number of collectives of each kind.

    On a device an unknown node may become any collective. With one, only too many is a sure miss.
    """
    found = Counter(count_by_op(plan.collectives))
    wrong = {op for op in (*found, *wanted) if found[op] != wanted.get(op, 0)}
    if plan.unknown_collectives and all(found[op] < wanted.get(op, 0) for op in wrong):
        yield _unknown_communication(plan)
    elif wrong:
        message = f"the collectives are {written(found)}, expected {written(dict(wanted))}"
        details = _described(item for item in plan.collectives if item.op in wrong)
        yield _Miss(message, keys=("collectives",), details=details)


def _pattern_misses(patterns: Sequence[CollectivePattern], plan: Plan) -> Iterator[_Miss]:
    for index, pattern in enumerate(patterns):
        sure, unsure = matching_collectives(plan.collectives, pattern)
        keys = ("collectives", index)
        given = written({k: v for k, v in vars(pattern).items() if v is not None and k != "count"})
        too_few = len(sure) + len(unsure) < pattern.count and not plan.unknown_collectives
        if too_few or len(sure) > pattern.count:
            found = sure + unsure if too_few else sure
            bound = ("at most " if too_few else "at least ") if unsure else ""
            verb = "matches" if len(found) == 1 else "match"
            message = (
                f"{bound}{counted(len(found), 'collective')} {verb} {given}, "
                f"expected {pattern.count}"
            )
            near = found or [item for item in plan.collectives if item.op == pattern.op]
            yield _Miss(message, keys=keys, details=_described(near or plan.collectives))
        elif unsure:
            yield _Miss(
                f"can't tell how many collectives match {given}: "
                "the graph does not show which layer caused some of them",
                keys=keys,
                fix="leave out `layer`, or name a layer around all that are listed",
                outcome=Outcome.UNVERIFIED,
                details=_described(unsure),
            )
    if plan.unknown_collectives:
        yield _unknown_communication(plan)


def _unknown_communication(plan: Plan) -> _Miss:
    ops = list(dict.fromkeys(item.op for item in plan.unknown_collectives))
    return _Miss(
        f"the collectives can't be counted: {listed(ops)} communicate{'s' * (len(ops) == 1)} "
        "in a way that shardcase does not know",
        keys=("collectives",),
        fix="check the collectives in a case without that operator",
        outcome=Outcome.UNVERIFIED,
        details=_described(plan.unknown_collectives),
    )


def _budget_misses(block: PlanExpectation, plan: Plan) -> Iterator[_Miss]:
    for key, found in missed_budgets(block.budgets, plan):
        metric, limit = BUDGETS[key], block.budgets[key]
        if found.exceeds(limit):
            message = f"{metric.statement} {found} {metric.unit}, over the budget of {limit:,}"
            largest = sorted(found.collectives, key=lambda item: -(item.bytes or 0))
            yield _Miss(message, keys=(key,), details=found.details or _described(largest))
        else:
            yield _Miss(
                f"the {metric.noun} can't be counted: {found.why_unknown}",
                keys=(key,),
                fix=found.fix,
                outcome=Outcome.UNVERIFIED,
                details=_described(item for item in found.collectives if item.bytes is None),
            )


def _description(item: Collective) -> str:
    parts = [item.op, item.direction]
    if layers := item.possible_layers or ((item.layer,) if item.layer else ()):
        parts.append(f"for {listed([f'`{layer}`' for layer in layers], last='or')}")
    if item.ranks:
        parts.append(f"ranks {listed(item.ranks, most=9)}")
    if item.bytes is not None:
        parts.append(f"{item.bytes:,} bytes")
    return ", ".join(parts)


def _described(collectives: Iterable[Collective]) -> tuple[str, ...]:
    lines = Counter(map(_description, collectives))
    shown = [f"{count} x {line}" for line, count in lines.items()]
    rest = [f"and {len(shown) - _DETAILS} more"] if len(shown) > _DETAILS else []
    return (*shown[:_DETAILS], *rest)
