"""The keys under `expect`."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field, create_model

from shardcase.case.grammar.base import Index, MapOr, StrictModel, key
from shardcase.case.grammar.net_keys import Splits
from shardcase.protocol.metrics import BUDGETS, BudgetKey


class PatternModel(StrictModel):
    """`count` collectives match the other keys."""

    op: Annotated[str, Field(json_schema_extra={"x-definition": "Collective"})] | None = key(
        "The kind of collective.", "AllReduce"
    )
    layer: str | None = key("The layer or parameter that caused it; wildcards work.", "blocks.*.w1")
    direction: Literal["forward", "backward"] | None = key("The pass that it runs in.", "forward")
    ranks: list[Index] | None = key("The ranks of its group.", [0, 1, 2, 3])
    count: Index = key("How many match.", 2, default=1)


class _PlanKeys(StrictModel):
    """What must hold of a rank's plan."""

    strategies: dict[str, Splits] | None = key(
        "The strategy that the compiler applied, by layer; wildcards work.", {"y": [[2, 1], [1, 4]]}
    )
    slices: dict[str, list[Index] | None] | None = key(
        "The shape that the rank holds, by parameter; null if it holds none.", {"w": [32, 16]}
    )
    collectives: MapOr[dict[str, Index], list[PatternModel]] | None = key(
        "As a map, exactly the collectives of one step; {} means none. As a list, patterns with"
        " the number of collectives that match each.",
        {"AllReduce": 1},
    )


def _budget_field(budget: BudgetKey) -> tuple[Any, Any]:
    """The type and the field of one budget, as `create_model` takes them."""
    limit: Any = Index
    if from_text := budget.from_text:

        def to_number(value: object) -> object:
            with suppress(ValueError):  # text that stays text is reported, with the example
                return from_text(value) if isinstance(value, str) else value
            return value

        or_text = Field(json_schema_extra={"type": ["integer", "string"]})
        limit = Annotated[Index, BeforeValidator(to_number), or_text]
    return limit | None, key(budget.description, budget.example)


if TYPE_CHECKING:  # a type checker can't follow a class that is made at run time
    PlanModel = _PlanKeys
else:
    PlanModel = create_model(
        "PlanModel",
        __base__=_PlanKeys,
        __doc__=_PlanKeys.__doc__,
        **{name: _budget_field(metric.budget) for name, metric in BUDGETS.items()},
    )


class ToleranceModel(StrictModel):
    """How far the numbers may differ."""

    rtol: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = key("Relative.", 0.001)
    atol: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = key("Absolute.", 0.001)


class BlockModel(PlanModel):
    error: str | None = key(
        "MindSpore refuses the case, and this regular expression is found in its exception or log.",
        "cannot be divisible",
    )
    numerics: MapOr[ToleranceModel, bool] | None = key(
        "All ranks together compute what one device does.", True
    )
    ranks: dict[str, PlanModel] | None = key(
        "Expectations for single ranks, which are then compiled too.", {4: {"slices": {"w": None}}}
    )


class WhenModel(BlockModel):
    """Expectations for some cases of a matrix."""

    if_: bool = key("A condition over vars.", "$mp == 1", alias="if", default=...)


class ExpectModel(BlockModel):
    """All that is given must hold, on every compiled rank."""

    when: list[WhenModel] = key(
        "Expectations for some cases of a matrix.",
        [{"if": "$mp == 1", "collectives": {}}],
        default=[],
    )
