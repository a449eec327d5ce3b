"""What the patterns in `expect` match in a plan. The verdict and `--update` must agree on it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from shardcase.case.case import PlanExpectation
from shardcase.case.expected import CollectivePattern, CountedSearch
from shardcase.program.paths import matches, may_lie_inside
from shardcase.protocol.patterns import Fit, layer_fit, same_attribute
from shardcase.protocol.plan import ANY_PART, Collective, Plan
from shardcase.protocol.questions import AnsweredPlan, Matches
from shardcase.words import listed, listed_names, tallied, written

NO_GRAPH = "a script in PyNative mode compiles no graph"
_LAYER_UNKNOWN = "the graph does not show which layer caused some of them"


def matching_paths(paths: Collection[str], pattern: str) -> list[str]:
    """If a path is spelled exactly as the pattern, the pattern is not read as a wildcard."""
    return [pattern] if pattern in paths else [path for path in paths if matches(pattern, path)]


def may_name_a_part(pattern: str, layers: Iterable[str]) -> bool:
    """Whether the pattern could name a Cell inside one of the layers that end in ANY_PART."""
    whole = (layer.removesuffix(ANY_PART) for layer in layers if layer.endswith(ANY_PART))
    return any(may_lie_inside(pattern, layer) for layer in whole)


def counted_entries(
    block: PlanExpectation,
) -> Iterator[tuple[tuple[str, int], CollectivePattern | CountedSearch]]:
    """The entries that have a `count`, each with its keys in the block."""
    patterns = block.collectives if isinstance(block.collectives, tuple) else ()
    sections: dict[str, Sequence[CollectivePattern | CountedSearch]]
    sections = {"collectives": patterns, "operators": block.operators, "log": block.log}
    for name, entries in sections.items():
        yield from (((name, index), entry) for index, entry in enumerate(entries))


def matches_in(plan: Plan, entry: CollectivePattern | CountedSearch) -> Matches:
    """How often an entry of `collectives`, `operators` or `log` matches on the plan's rank."""
    if isinstance(entry, CollectivePattern):
        return _collective_matches(plan, entry)
    answered = plan.answers.matches if isinstance(plan, AnsweredPlan) else ()
    found = (found for search, found in answered if search == entry.search)
    return next(found, Matches(0, None, NO_GRAPH))


def _collective_matches(plan: Plan, pattern: CollectivePattern) -> Matches:
    answers = plan.answers if isinstance(plan, AnsweredPlan) and pattern.attrs else None
    attrs = answers.collective_attrs if answers else [None] * len(plan.collectives)
    operators = _operators_by_layer(plan) if pattern.layer else {}
    sure, unsure = [], []
    doubts: dict[str, None] = {}
    by_distance = defaultdict(list)
    for item, own in zip(plan.collectives, attrs, strict=True):
        fits = dict(_fits(pattern, item, own, operators))
        if plan.eager and pattern.role not in (None, item.role):  # only a compiler gives reasons
            fits["role"] = Fit.MAYBE
        if differing := [key for key, fit in fits.items() if fit is Fit.NO]:
            by_distance["op" in differing, len(differing)].append((item, own, differing))
        elif Fit.MAYBE in fits.values():
            unsure.append((item, own))
            doubts[_LAYER_UNKNOWN if fits.get("layer") is Fit.MAYBE else NO_GRAPH] = None
        else:
            sure.append((item, own))
    nearest = by_distance[min(by_distance)] if by_distance else []
    return Matches(
        len(sure),
        None if plan.unknown_collectives else len(sure) + len(unsure),
        "; ".join(doubts),
        tallied(description(item, pattern, own) for item, own in unsure + sure),
        tallied(
            f"{description(item, pattern, own)}: differs in {listed_names(keys)}"
            for item, own, keys in nearest
        ),
        tuple(
            unknown
            for op, unknown in (answers.unknown_attrs if answers else ())
            if op == pattern.op and unknown.name in dict(pattern.attrs)
        ),
    )


def _operators_by_layer(plan: Plan) -> dict[str, list[str]]:
    """The operators inside each layer, such as `score.Mul`. A collective may name only `score`."""
    inside = defaultdict(list)
    for path in plan.layers:
        inside[path.rpartition(".")[0]].append(path)
    return inside


def _fits(
    pattern: CollectivePattern,
    item: Collective,
    attrs: Mapping[str, Any] | None,
    operators: Mapping[str, list[str]],
) -> Iterator[tuple[str, Fit]]:
    for key in ("op", "direction", "role", "shape", "dtype"):
        if (wanted := getattr(pattern, key)) is not None:
            yield key, Fit.of(wanted == getattr(item, key))
    if pattern.ranks is not None:
        yield "ranks", Fit.of(sorted(pattern.ranks) == sorted(item.ranks))
    if pattern.layer is not None:
        layers = item.possible_layers or (item.layer or "",)
        inner = [path for layer in layers for path in operators.get(layer) or (layer,)]
        yield "layer", layer_fit(pattern.layer, inner if item.layer else layers)
    if pattern.attrs and attrs is None:
        yield "attrs", Fit.MAYBE
    elif attrs is not None:
        same = (
            name in attrs and same_attribute(value, attrs[name]) for name, value in pattern.attrs
        )
        yield "attrs", Fit.of(all(same))


def description(
    item: Collective,
    pattern: CollectivePattern | None = None,
    attrs: Mapping[str, Any] | None = None,
) -> str:
    """The collective in words, with the further facts that the pattern is about."""
    parts = [item.op, item.direction]
    if pattern and pattern.role:
        parts.append(item.role)
    if layers := item.possible_layers or ((item.layer,) if item.layer else ()):
        parts.append(f"for {listed([f'`{layer}`' for layer in layers], last='or')}")
    if item.ranks:
        parts.append(f"ranks {listed(item.ranks, most=9)}")
    if pattern and (pattern.shape is not None or pattern.dtype):
        parts.append(f"{item.dtype} {written(item.shape)}")
    for name, _ in pattern.attrs if pattern and attrs is not None else ():
        assert attrs is not None
        parts.append(f"{name}: {written(attrs[name])}" if name in attrs else f"no `{name}`")
    if item.bytes is not None:
        parts.append(f"{item.bytes:,} bytes")
    return ", ".join(parts)
