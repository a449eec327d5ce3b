"""Which budgets `--update` wrote. It may change those, and never the user's own."""

from dataclasses import replace

from shardcase.case.case import Case, PlanExpectation
from shardcase.problem import Keys

MARK = "# measured by --update"
"""The comment on the line of a budget that `--update` wrote."""


def own_blocks(case: Case) -> list[PlanExpectation]:
    """The blocks that are written under `expect`. A config also sets a budget by itself."""
    return [block for block in case.expect.plans if block.keys[0] == "expect"]


def budgets_of(case: Case) -> dict[Keys, int]:
    """The limit of each budget, by its keys."""
    return {(*plan.keys, key): n for plan in own_blocks(case) for key, n in plan.budgets.items()}


def is_measured(case: Case, keys: Keys) -> bool:
    """Whether `--update` wrote the budget at these keys."""
    return MARK in case.source.place(keys).text


def without_measured_budgets(case: Case) -> Case:
    """The case for a sweep: what one strategy was measured to cost is no limit for the others."""

    def users_own(block: PlanExpectation) -> dict[str, int]:
        budgets = block.budgets.items()
        return {key: n for key, n in budgets if not is_measured(case, (*block.keys, key))}

    blocks = tuple(replace(block, budgets=users_own(block)) for block in case.expect.plans)
    return replace(case, expect=replace(case.expect, plans=blocks))
