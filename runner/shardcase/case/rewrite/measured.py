"""Each value that `expect` has, beside the value that the plans call for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from shardcase.case.case import Case, PlanExpectation
from shardcase.case.expected import CollectivePattern, CountedSearch, ExpectedLayout
from shardcase.case.expected_layouts import layouts_in, written_layout
from shardcase.case.matching import counted_entries, matches_in, matching_paths
from shardcase.case.rewrite.budgets import is_measured, own_blocks
from shardcase.problem import Keys
from shardcase.protocol.metrics import BUDGETS
from shardcase.protocol.patterns import NodePattern
from shardcase.protocol.plan import Plan, count_by_op
from shardcase.protocol.questions import TensorLayout


@dataclass(frozen=True)
class Reading:
    """One value of `expect`: what is written, and what it must be to match the plans."""

    keys: Keys
    written: Any
    measured: Any
    obstacle: str = ""
    """Why `--update` can't make this value hold. Empty if it can."""


@dataclass(frozen=True)
class _Unwritable:
    """Stands for a measured value that `--update` must not write."""

    reason: str


_UNCOUNTED = _Unwritable("the plan does not tell how many there are")


def readings(case: Case, plans: Sequence[Plan]) -> Iterator[Reading]:
    """Reads each value of `expect`. Without plans, the measured value is the written one."""
    for block in own_blocks(case):
        chosen = [plan for plan in plans if block.applies_to(plan)]
        for keys, written, by_rank in _values(block, chosen):
            found = [value for values in by_rank for value in values]
            obstacle = ""
            if reasons := [value.reason for value in found if isinstance(value, _Unwritable)]:
                obstacle = reasons[0]
            elif any(value != values[0] for values in by_rank for value in values):
                obstacle = "what its wildcard matches differs; name each one"
            elif any(value != found[0] for value in found):
                obstacle = "the ranks differ; give each its own under `ranks`"
            elif chosen and not found:
                obstacle = "the plan has nothing by that name"
            measured = found[0] if found and not obstacle else written
            yield Reading((*block.keys, *keys), written, measured, obstacle)
        yield from (_budget_reading(case, block, key, chosen) for key in block.budgets)


def _budget_reading(case: Case, block: PlanExpectation, key: str, plans: Sequence[Plan]) -> Reading:
    """A budget that `--update` wrote follows the plan. One that the user wrote is never changed."""
    metric, keys, limit = BUDGETS[key], (*block.keys, key), block.budgets[key]
    if not plans:
        return Reading(keys, limit, limit)
    if not is_measured(case, keys):
        most = max(map(metric.measure, plans), key=lambda found: found.counted)
        bound = "at least " if most.value is None else ""
        too_low = f"a budget is yours to raise, and the plan needs {bound}{most.counted}"
        return Reading(keys, limit, limit, too_low if most.exceeds(limit) else "")
    if (highest := metric.highest(plans)) is None:
        return Reading(keys, limit, limit, f"the {metric.noun} can't be counted; remove the budget")
    return Reading(keys, limit, highest)


def _values(
    block: PlanExpectation, plans: Sequence[Plan]
) -> Iterator[tuple[Keys, Any, list[list[Any]]]]:
    for section in ("strategies", "slices"):
        for pattern, written in getattr(block, section).items():
            found = [_values_at(getattr(plan, section), pattern) for plan in plans]
            yield (section, pattern), written, found
    if isinstance(block.collectives, dict):
        zeros = {op: 0 for op, count in block.collectives.items() if not count}
        by_op = [
            [_UNCOUNTED if plan.unknown_collectives else zeros | count_by_op(plan.collectives)]
            for plan in plans
        ]
        yield ("collectives",), block.collectives, by_op
    for keys, entry in counted_entries(block):
        count = entry.count.least if entry.count.is_exact else str(entry.count)
        yield (*keys, "count"), count, [[_count(entry, count, plan)] for plan in plans]
    layouts = [layouts_in(plan) for plan in plans] if block.layouts else []
    for pattern, wanted in block.layouts.items():
        found = [[_layout(item, wanted) for item in _values_at(own, pattern)] for own in layouts]
        yield ("layouts", pattern), _layout(wanted.layout, wanted), found


def _count(entry: CollectivePattern | CountedSearch, written: Any, plan: Plan) -> Any:
    """A count is corrected, but not where that would turn the entry into its opposite."""
    found = matches_in(plan, entry)
    if entry.count.allows_all(found.sure, found.most):
        return written
    if found.sure != found.most:
        return _UNCOUNTED
    if not entry.count.is_exact:
        return _Unwritable(f"a range is yours to change, and the plan has {found.sure}")
    if not found.sure and (found.unknown_names or not _names_only_a_kind(entry)):
        return _Unwritable("nothing matches the pattern; correct it, or write `count: 0` yourself")
    if not entry.count.most:
        return _Unwritable(f"`count: 0` is yours to change, and the plan has {found.sure}")
    return found.sure


def _names_only_a_kind(entry: CollectivePattern | CountedSearch) -> bool:
    if isinstance(entry, CollectivePattern):
        return entry == CollectivePattern(entry.op, count=entry.count)
    pattern = entry.search.pattern
    return isinstance(pattern, NodePattern) and pattern == NodePattern(pattern.op)


def _layout(found: TensorLayout | None, wanted: ExpectedLayout) -> Any:
    if found is None:
        return _Unwritable("the compiler does not show the layout")
    written = written_layout(found, wanted)
    if wanted.has_own_mesh and isinstance(written, list):
        mesh = dict(zip(wanted.axis_names, wanted.layout.device_matrix, strict=True))
        return {"mesh": mesh, "layout": written}
    return written


def _values_at(values: Mapping[str, Any], pattern: str) -> list[Any]:
    return [values[path] for path in matching_paths(values, pattern)]
