"""The `expect` that records a case's plans, as briefly as a reviewer can still check it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from shardcase.case.case import Case
from shardcase.case.known_paths import paths_of
from shardcase.case.matching import matching_paths
from shardcase.case.yaml.writer import escaped
from shardcase.program.model import Program, Strategy
from shardcase.program.paths import for_every_copy, layers_by_path
from shardcase.program.strategies import same_splits, written_strategy
from shardcase.protocol.metrics import BUDGETS, measured_budgets
from shardcase.protocol.plan import Plan, count_by_op


def expectations_of(
    case: Case, plans: Sequence[Plan], *, budgets: bool = False, written_strategies: bool = True
) -> dict[str, Any]:
    """What differs by rank goes under `ranks`."""
    everywhere = {path: strategy for plan in plans for path, strategy in plan.strategies.items()}
    # A strategy is checked where the layer is, so the stages of a pipeline can share one map.
    ranks_agree = all(plan.strategies.items() <= everywhere.items() for plan in plans)
    stated = {} if written_strategies else dict(_written_strategies(case.program))
    by_rank: dict[int, dict[str, Any]] = {}
    for plan in plans:
        strategies = everywhere if ranks_agree else plan.strategies
        held = [path for path, shape in plan.slices.items() if shape is not None]
        by_rank[plan.rank] = {
            "strategies": _folded(strategies, _worth_recording(case, strategies, stated)),
            "slices": _folded(plan.slices, held),
        }
        if not plan.unknown_collectives:
            by_rank[plan.rank]["collectives"] = count_by_op(plan.collectives)
        if budgets:  # they notice a wider type, which counts and shapes do not
            by_rank[plan.rank] |= measured_budgets([plan])
    common = take_common(list(by_rank.values()))
    ranks = {str(rank): own for rank, own in by_rank.items() if own}
    return common | ({"ranks": ranks} if ranks else {})


def take_common(blocks: list[dict[str, Any]]) -> dict[str, Any]:
    """Removes from the blocks the values that they all share, and returns those values."""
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


def _worth_recording(
    case: Case, strategies: Mapping[str, Strategy], written: Mapping[str, Strategy]
) -> list[str]:
    """The layers whose strategy is not the `written` one, which has a warning of its own."""
    if case.code:
        return [path for path, strategy in strategies.items() if any(strategy)]
    paths = paths_of(case.program)
    return [
        path
        for path, strategy in strategies.items()
        if (path in paths.layers or paths.may_be_inside(path))
        and any(strategy)  # an operator of scalars has nothing to split
        and not (path in written and same_splits(written[path], strategy))
    ]


def _written_strategies(program: Program) -> Iterator[tuple[str, Strategy]]:
    for path, layer in layers_by_path(program).items():
        if layer.kind == "op" and (strategy := written_strategy(layer)) is not None:
            yield path, strategy
        yield from ((f"{path}.{name}", inner) for name, inner in layer.inner_strategies.items())


def _folded(values: Mapping[str, Any], paths: Sequence[str]) -> dict[str, Any]:
    """The values of these paths. Copies of a layer that have the same value get one entry."""
    alike: dict[tuple[str, Any], list[str]] = defaultdict(list)
    for path in paths:
        alike[for_every_copy(path), values[path]].append(path)
    folded: dict[str, Any] = {}
    for (pattern, value), copies in alike.items():
        if len(copies) > 1 and len(matching_paths(values, pattern)) == len(copies):
            names = [pattern]
        else:
            names = _with_ranges(copies)
        folded |= dict.fromkeys(map(escaped, names), value)
    return folded


def _with_ranges(copies: Sequence[str]) -> list[str]:
    """Joins the copies that differ in their outermost number: `blocks.{0-3}.w`."""
    rows = [path.split(".") for path in copies]
    place = next(
        (i for i, parts in enumerate(zip(*rows, strict=True)) if len(set(parts)) > 1), None
    )
    if place is None or not all(row[place] == str(int(row[place])) for row in rows):
        return list(copies)
    numbers: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for row in rows:
        numbers[tuple(row[place + 1 :])].append(int(row[place]))
    return [".".join((*rows[0][:place], _runs(own), *rest)) for rest, own in numbers.items()]


def _runs(numbers: Sequence[int]) -> str:
    pairs = groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0])
    runs = [[number for _, number in run] for _, run in pairs]
    text = ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return text if len(numbers) == 1 else f"{{{text}}}"
