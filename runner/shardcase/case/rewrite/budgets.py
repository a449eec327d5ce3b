"""Byte budgets. The user's say what may be; those that `--update` wrote say what is."""

from dataclasses import replace
from typing import Any, NamedTuple

from shardcase.case.case import Case, PlanExpectation
from shardcase.problem import Keys

BUDGETS = {"max_comm_bytes": "comm_bytes", "max_param_bytes": "param_bytes"}
"""Each key of `expect`, and the field of a plan that it limits."""

MARK = "# measured by --update"
"""The comment on the line of a budget that `--update` wrote, and may change."""


class Budget(NamedTuple):
    keys: Keys
    cost: str
    limit: int


def budgets_in(block: PlanExpectation) -> list[Budget]:
    return [
        Budget((*block.keys, key), cost, limit)
        for key, cost in BUDGETS.items()
        if (limit := getattr(block, key)) is not None
    ]


def budgets_of(case: Case) -> list[Budget]:
    return [budget for block in case.expect.plans for budget in budgets_in(block)]


def is_measured(case: Case, budget: Budget) -> bool:
    return MARK in case.source.place(budget.keys).text


def without_measured_budgets(case: Case) -> Case:
    """The cost of one strategy is no limit for the others."""
    blocks = []
    for block in case.expect.plans:
        measured = (budget for budget in budgets_in(block) if is_measured(case, budget))
        removed: dict[str, Any] = {str(budget.keys[-1]): None for budget in measured}
        blocks.append(replace(block, **removed))
    return replace(case, expect=replace(case.expect, plans=tuple(blocks)))
