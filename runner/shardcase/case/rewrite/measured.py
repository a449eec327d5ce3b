"""What plans say, in the terms of `expect`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from shardcase.case.case import Case, CollectivePattern, PlanExpectation
from shardcase.case.known_paths import Paths, paths_of
from shardcase.case.rewrite.budgets import BUDGETS, Budget, budgets_in, is_measured
from shardcase.problem import Keys
from shardcase.program.paths import lies_in, matches
from shardcase.protocol.plan import ANY_PART, Collective, Plan

_COPY_NUMBER = re.compile(r"(?<=\.)[0-9]+(?=\.|$)")


@dataclass(frozen=True)
class Reading:
    """One value of `expect`, and what it would have to be."""

    keys: Keys
    written: Any
    measured: Any
    obstacle: str = ""
    """Why no value that could stand here would hold."""


def readings(case: Case, plans: Sequence[Plan]) -> Iterator[Reading]:
    """Without plans, each value is read as it is written."""
    for block in case.expect.plans:
        chosen = [plan for plan in plans if block.rank in (None, plan.rank)]
        for keys, written, by_rank in _values(block, chosen):
            found = [value for values in by_rank for value in values]
            obstacle = ""
            if keys[0] == "collectives" and not all(_can_count(block, keys, p) for p in chosen):
                obstacle = "the plan does not tell how many there are"
            elif any(value != values[0] for values in by_rank for value in values):
                obstacle = "what its wildcard matches differs; name each one"
            elif any(value != found[0] for value in found):
                obstacle = "the ranks differ; give each its own under `ranks`"
            elif chosen and not found:
                obstacle = "the plan has nothing by that name"
            measured = found[0] if found and not obstacle else written
            yield Reading((*block.keys, *keys), written, measured, obstacle)
        yield from (_budget_reading(case, budget, chosen) for budget in budgets_in(block))


def _budget_reading(case: Case, budget: Budget, plans: Sequence[Plan]) -> Reading:
    """A budget that `--update` wrote follows the plan. One that the user wrote is never changed."""
    costs = [getattr(plan, budget.cost) for plan in plans]
    most = max((cost for cost in costs if cost is not None), default=budget.limit)
    measured, obstacle = budget.limit, ""
    if not is_measured(case, budget):
        if most > budget.limit:
            obstacle = f"a budget is yours to raise, and the plan needs {most}"
    elif None in costs:
        obstacle = "the bytes can't be counted; remove the budget"
    else:
        measured = most
    return Reading(budget.keys, budget.limit, measured, obstacle)


def _values(
    block: PlanExpectation, plans: Sequence[Plan]
) -> Iterator[tuple[Keys, Any, list[list[Any]]]]:
    for section in ("strategies", "slices"):
        for pattern, written in getattr(block, section).items():
            found = [_matching(getattr(plan, section), pattern) for plan in plans]
            yield (section, pattern), written, found
    if isinstance(block.collectives, dict):
        zeros = {op: 0 for op, count in block.collectives.items() if not count}
        yield ("collectives",), block.collectives, [[zeros | _counts(plan)] for plan in plans]
    elif block.collectives:
        for index, entry in enumerate(block.collectives):
            counts = [[len(matching_collectives(plan.collectives, entry)[0])] for plan in plans]
            yield ("collectives", index, "count"), entry.count, counts


def _can_count(block: PlanExpectation, keys: Keys, plan: Plan) -> bool:
    """No, if an unknown node communicates, or a collective may belong to the layer or not."""
    if plan.unknown_collectives:
        return False
    if not isinstance(block.collectives, tuple):
        return True
    _, unsure = matching_collectives(plan.collectives, block.collectives[int(keys[1])])
    return not unsure


def matching_collectives(
    collectives: Iterable[Collective], pattern: CollectivePattern
) -> tuple[list[Collective], list[Collective]]:
    """Those that surely match, and those that match under only some of their possible layers."""
    sure, unsure = [], []
    for item in collectives:
        layers = [layer.removesuffix(ANY_PART) for layer in item.possible_layers]
        readings = [replace(item, layer=layer) for layer in layers] or [item]
        matched = [_fits(reading, pattern) for reading in readings]
        if all(matched):
            sure.append(item)
        elif any(matched) or (
            _fits(item, replace(pattern, layer=None))
            and may_name_a_part(pattern.layer or "", item.possible_layers)
        ):
            unsure.append(item)
    return sure, unsure


def may_name_a_part(pattern: str, layers: Iterable[str]) -> bool:
    whole = [layer.removesuffix(ANY_PART) for layer in layers if layer.endswith(ANY_PART)]
    return Paths(opaque=dict.fromkeys(whole)).may_be_inside(pattern)


def _fits(collective: Collective, pattern: CollectivePattern) -> bool:
    return (
        pattern.op in (None, collective.op)
        and pattern.direction in (None, collective.direction)
        and (pattern.ranks is None or sorted(pattern.ranks) == sorted(collective.ranks))
        and (pattern.layer is None or lies_in(pattern.layer, collective.layer or ""))
    )


def expectations_of(case: Case, plans: Sequence[Plan], *, budgets: bool = False) -> dict[str, Any]:
    """The data of an `expect` that pins these plans. What differs by rank goes under `ranks`."""
    paths = paths_of(case.program)
    by_rank: dict[int, dict[str, Any]] = {}
    for plan in plans:
        strategies = {
            path: strategy
            for path, strategy in plan.strategies.items()
            if path in paths.layers or paths.may_be_inside(path)
        }
        by_rank[plan.rank] = {
            "strategies": _with_wildcards(strategies),
            "slices": _with_wildcards(plan.slices),
        }
        if not plan.unknown_collectives:
            by_rank[plan.rank]["collectives"] = _counts(plan)
        if budgets:
            by_rank[plan.rank] |= _budgets_of(plan)
    common = take_common(list(by_rank.values()))
    ranks = {str(rank): own for rank, own in by_rank.items() if own}
    return common | ({"ranks": ranks} if ranks else {})


def take_common(blocks: list[dict[str, Any]]) -> dict[str, Any]:
    """Moves what all blocks agree on out of them."""
    common: dict[str, Any] = {}
    for section in ("strategies", "slices"):
        parts = [block.get(section, {}) for block in blocks]
        agreed = {
            path: value
            for path, value in parts[0].items()
            if all(path in part and part[path] == value for part in parts)
        }
        for block, part in zip(blocks, parts, strict=True):
            block[section] = {path: value for path, value in part.items() if path not in agreed}
            if not block[section]:
                del block[section]
        if agreed:
            common[section] = agreed
    for section in ("collectives", *BUDGETS, "ranks"):
        if all(section in block and block[section] == blocks[0][section] for block in blocks):
            for block in blocks:
                common[section] = block.pop(section)
    return common


def _budgets_of(plan: Plan) -> dict[str, int]:
    """Counts and shapes stay the same when a type gets wider, and these do not."""
    sent = {} if plan.comm_bytes is None else {"max_comm_bytes": plan.comm_bytes}
    return sent | ({"max_param_bytes": plan.param_bytes} if plan.param_bytes else {})


def _counts(plan: Plan) -> dict[str, int]:
    return dict(sorted(Counter(collective.op for collective in plan.collectives).items()))


def _matching(values: Mapping[str, Any], pattern: str) -> list[Any]:
    if pattern in values:
        return [values[pattern]]
    return [value for path, value in values.items() if matches(pattern, path)]


def _with_wildcards(values: Mapping[str, Any]) -> dict[str, Any]:
    """One line for all copies of a repeated layer, where they agree."""
    patterns = {path: _COPY_NUMBER.sub("*", path) for path in values}
    agree = {}
    for pattern, copies in Counter(patterns.values()).items():
        found = _matching(values, pattern) if copies > 1 else []
        agree[pattern] = len(found) >= copies and all(value == found[0] for value in found)
    return {
        (pattern if agree[pattern] else path).replace("$", "$$"): values[path]
        for path, pattern in patterns.items()
    }
