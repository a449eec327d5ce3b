"""Plans against what a case expects of them. Every miss is reported."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from shardcase.case.case import Case, CollectivePattern, PlanExpectation
from shardcase.case.rewrite.measured import matching_collectives, may_name_a_part
from shardcase.problem import Keys, Problem
from shardcase.program.paths import layers_by_path, lies_in, matches
from shardcase.protocol.plan import WHY_UNCOUNTED, Collective, Plan, Uncounted
from shardcase.verdict.result import Outcome
from shardcase.words import counted, did_you_mean, listed, written

_DETAILS = 8
_TO_COUNT_BYTES: dict[Uncounted | None, str] = {
    "dynamic_shape": "write static shapes in place of dynamic ones",
    "computed_splits": "write the split sizes as constants",
    "wrong_splits": "give a size of 0 or more for each rank, or for AlltoAllVC each pair of ranks",
}


@dataclass(frozen=True)
class _Miss:
    keys: Keys
    message: str
    outcome: Outcome = Outcome.FAILED
    fix: str = ""
    details: tuple[str, ...] = ()


def misses(case: Case, plans: Sequence[Plan]) -> list[tuple[Outcome, Problem]]:
    """What several ranks miss in the same way is one problem."""
    found = []
    for block in case.expect.plans:
        chosen = [plan for plan in plans if block.rank in (None, plan.rank)]
        by_text: dict[tuple[Keys, str], list[tuple[int, _Miss]]] = defaultdict(list)
        for plan in chosen:
            for miss in _plan_misses(block, plan):
                by_text[miss.keys, miss.message].append((plan.rank, miss))
        for group in by_text.values():
            ranks = [rank for rank, _ in group]
            named = len(plans) > 1 and group[0][1].outcome != Outcome.INVALID
            on = f"on rank{'s' * (len(ranks) > 1)} {listed(ranks)}, " if named else ""
            found.append((on, block, group[0][1]))
        found += [("", block, miss) for miss in _names_without_match(case, block, chosen)]
    return [
        (
            miss.outcome,
            Problem(
                on + miss.message,
                case.source.place((*block.keys, *miss.keys)),
                miss.fix,
                miss.details,
            ),
        )
        for on, block, miss in found
    ]


def _plan_misses(block: PlanExpectation, plan: Plan) -> Iterator[_Miss]:
    for pattern, strategy in block.strategies.items():
        for paths, found in _differing(plan.strategies, pattern, strategy):
            message = f"{paths} got the strategy {written(found)}, expected {written(strategy)}"
            yield _Miss(("strategies", pattern), message)
    for pattern, shape in block.slices.items():
        for paths, found in _differing(plan.slices, pattern, shape):
            held = "is not held" if found is None else f"is held as {written(found)}"
            wanted = "it to be held elsewhere" if shape is None else written(shape)
            fix = "a stage holds only its own parameters: use `ranks`" if found is None else ""
            yield _Miss(("slices", pattern), f"{paths} {held}, expected {wanted}", fix=fix)
    if isinstance(block.collectives, dict):
        yield from _count_misses(block.collectives, plan)
    elif block.collectives:
        yield from _pattern_misses(block.collectives, plan)
    yield from _budget_misses(block, plan)


def _differing(found: Mapping[str, Any], pattern: str, wanted: Any) -> Iterator[tuple[str, Any]]:
    paths: dict[Any, list[str]] = defaultdict(list)
    for path in _matching(found, pattern):
        if found[path] != wanted:
            paths[found[path]].append(path)
    for value, (first, *others) in paths.items():
        yield f"`{first}`" + (f" (and {len(others)} more)" if others else ""), value


def _matching(paths: Mapping[str, Any], pattern: str) -> list[str]:
    return [pattern] if pattern in paths else [path for path in paths if matches(pattern, path)]


def _names_without_match(
    case: Case, block: PlanExpectation, plans: Sequence[Plan]
) -> Iterator[_Miss]:
    """An expectation that meets nothing must not pass. In a pipeline one stage has each layer."""
    parameters = {path: None for plan in plans for path in plan.slices}
    for pattern in block.slices:
        if not _matching(parameters, pattern):
            yield _unknown(("slices", pattern), "parameter", pattern, parameters)
    sharded = {path: None for plan in plans for path in plan.strategies}
    unmatched = [pattern for pattern in block.strategies if not _matching(sharded, pattern)]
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
            yield _Miss(keys, message, Outcome.UNVERIFIED, fix)
        elif not _matching(known, pattern):
            yield _unknown(keys, "layer", pattern, known)
        else:
            inside = [f"`{path}`" for path in sharded if lies_in(pattern, path)]
            fix = f"name what is inside: {listed(inside)}" if inside else _why_no_strategy(case)
            yield _Miss(keys, f"the compiler applied no strategy to `{pattern}`", fix=fix)
    causes = {
        path or "": None
        for plan in plans
        for item in plan.communication
        for path in (item.layer, *item.possible_layers)
    }
    names = {**known, **parameters, **causes, **case.program.inputs}
    for index, entry in enumerate(patterns):
        if entry.layer and not any(lies_in(entry.layer, path) for path in names):
            yield _unknown(("collectives", index, "layer"), "layer", entry.layer, names)


def _why_no_strategy(case: Case) -> str:
    if not case.program.auto_parallel:
        return "strategies need `parallel_mode: semi_auto_parallel` or `auto_parallel`"
    if case.program.stages > 1:
        return "compile a rank of the layer's stage"
    return "the layer was folded away, takes none (as Reshape), or is several nodes that differ"


def _unknown(keys: Keys, kind: str, name: str, known: Iterable[str]) -> _Miss:
    fix = did_you_mean(name, known)
    return _Miss(keys, f"no {kind} is called `{name}`", Outcome.INVALID, fix)


def _count_misses(wanted: Mapping[str, int], plan: Plan) -> Iterator[_Miss]:
    """On a device an unknown node may become any collective, so only too many is a sure miss."""
    found = Counter(collective.op for collective in plan.collectives)
    wrong = {op for op in (*found, *wanted) if found[op] != wanted.get(op, 0)}
    if plan.unknown_collectives and all(found[op] < wanted.get(op, 0) for op in wrong):
        yield _unknown_communication(plan)
    elif wrong:
        counts = written(dict(sorted(found.items())))
        message = f"the collectives are {counts}, expected {written(dict(wanted))}"
        details = _described(item for item in plan.collectives if item.op in wrong)
        yield _Miss(("collectives",), message, details=details)


def _pattern_misses(patterns: Sequence[CollectivePattern], plan: Plan) -> Iterator[_Miss]:
    for index, pattern in enumerate(patterns):
        sure, unsure = matching_collectives(plan.collectives, pattern)
        keys = written({k: v for k, v in vars(pattern).items() if v is not None and k != "count"})
        too_few = len(sure) + len(unsure) < pattern.count and not plan.unknown_collectives
        if too_few or len(sure) > pattern.count:
            found = sure + unsure if too_few else sure
            bound = ("at most " if too_few else "at least ") if unsure else ""
            verb = "matches" if len(found) == 1 else "match"
            message = (
                f"{bound}{counted(len(found), 'collective')} {verb} {keys}, "
                f"expected {pattern.count}"
            )
            near = found or [item for item in plan.collectives if item.op == pattern.op]
            yield _Miss(
                ("collectives", index), message, details=_described(near or plan.collectives)
            )
        elif unsure:
            yield _Miss(
                ("collectives", index),
                f"can't tell how many collectives match {keys}: "
                "the graph does not tell which layer caused some of them",
                Outcome.UNVERIFIED,
                "leave out `layer`, or name a layer around all that are listed",
                _described(unsure),
            )
    if plan.unknown_collectives:
        yield _unknown_communication(plan)


def _unknown_communication(plan: Plan) -> _Miss:
    ops = list(dict.fromkeys(item.op for item in plan.unknown_collectives))
    return _Miss(
        ("collectives",),
        f"the collectives can't be counted: {listed(ops)} communicate{'s' * (len(ops) == 1)} "
        "in a way that shardcase does not know",
        Outcome.UNVERIFIED,
        "check the collectives in a case without that operator",
        _described(plan.unknown_collectives),
    )


def _budget_misses(block: PlanExpectation, plan: Plan) -> Iterator[_Miss]:
    if block.max_param_bytes is not None and plan.param_bytes > block.max_param_bytes:
        message = (
            f"the parameters take {plan.param_bytes:,} bytes, "
            f"over the budget of {block.max_param_bytes:,}"
        )
        yield _Miss(("max_param_bytes",), message)
    if block.max_comm_bytes is None:
        return
    known = sum(collective.bytes or 0 for collective in plan.collectives)
    if known > block.max_comm_bytes:
        sent = f"{'at least ' if plan.comm_bytes is None else ''}{known:,} bytes"
        message = f"one step sends {sent}, over the budget of {block.max_comm_bytes:,}"
        largest = sorted(plan.collectives, key=lambda collective: -(collective.bytes or 0))
        yield _Miss(("max_comm_bytes",), message, details=_described(largest))
    elif plan.comm_bytes is None:
        uncounted = [item for item in plan.communication if item.bytes is None]
        causes = dict.fromkeys(item.uncounted for item in uncounted)
        yield _Miss(
            ("max_comm_bytes",),
            f"the bytes sent can't be counted: {'; '.join(WHY_UNCOUNTED[c] for c in causes)}",
            Outcome.UNVERIFIED,
            "; ".join(_TO_COUNT_BYTES[cause] for cause in causes if cause in _TO_COUNT_BYTES),
            _described(uncounted),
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
