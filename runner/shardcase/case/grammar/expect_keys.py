"""The keys under `expect`."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

from pydantic import Field, create_model

from shardcase.case.grammar.base import OR_TEXT, Index, MapOr, StrictModel, key, size_from_text
from shardcase.case.grammar.net_keys import DTypeName, Mesh, Splits
from shardcase.protocol.metrics import BUDGETS, BudgetKey
from shardcase.protocol.patterns import GraphName, LogLevel
from shardcase.protocol.plan import Role


class RangeModel(StrictModel):
    """A range of counts. Give one of the keys, or both."""

    min: Index = key("The fewest.", 1, default=0)
    max: Index | None = key("The most.", 4)


Counts: TypeAlias = MapOr[RangeModel, Index]


class _MatchKeys(StrictModel):
    layer: str | None = key("The layer or parameter that caused it; wildcards work.", "blocks.*.w1")
    direction: Literal["forward", "backward"] | None = key("The pass that it runs in.", "forward")
    shape: list[Annotated[int, Field(ge=-2)] | None] | None = key(
        "On this rank: the shape of a collective's operand, or of an operator's first result.",
        [8, 16],
    )
    dtype: DTypeName | None = key("The element type of that tensor.", "float16")
    attrs: dict[str, Any] | None = key("Attributes that it has, among others.", {"op": "sum"})


class PatternModel(_MatchKeys):
    """`count` collectives match the other keys."""

    op: Annotated[str, Field(json_schema_extra={"x-definition": "Collective"})] | None = key(
        "The kind of collective.", "AllReduce"
    )
    role: Role | None = key("Why the compiler added it.", "redistribution")
    ranks: list[Index] | None = key("The ranks of its group.", [0, 1, 2, 3])
    count: Counts = key("How many match: a number, or {min, max}.", 2, default=1)


class NodeModel(_MatchKeys):
    """A node of the graph."""

    op: str | None = key("Its operator; wildcards work.", "MatMul")
    inputs: list[Any] | None = key(
        "Its first operands, in order: the name of an input, parameter or layer, a constant, or"
        " the keys of a node. {} is any operand.",
        [{"op": "AllGather"}, "w"],
    )


class OperatorModel(NodeModel):
    """`count` nodes match the other keys."""

    before: NodeModel | None = key("A node that must wait for this one.", {"op": "MatMul"})
    graph: GraphName = key(
        "The final graph, or the one right after sharding.", "sharded", default="final"
    )
    count: Counts = key("How many match: a number, or {min, max}.", 2, default=1)


class LogModel(StrictModel):
    """Lines in the compiler's log."""

    line: str = key("A regular expression that is found in the line.", "is repeated", default=...)
    level: LogLevel = key("The least severe lines to search.", "info", default="warning")
    count: Counts | None = key("How many lines match. Default: at least one.", 0)


class LayoutModel(StrictModel):
    """A layout with a mesh of its own."""

    mesh: Mesh = key("Named device axes, in order.", {"dp": 2, "mp": 4}, default=...)
    layout: list[Any] = key("The axes that split each dimension.", ["dp", None], default=...)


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
    operators: list[OperatorModel] | None = key(
        "Patterns, with the number of nodes in the graph that match each.",
        [{"op": "MatMul", "shape": [8, 16]}],
    )
    layouts: dict[str, MapOr[LayoutModel, list[Any]]] | None = key(
        "The mesh axes that split each dimension of a parameter, an input or a layer's result.",
        {"w": [None, "mp"]},
    )
    log: list[MapOr[LogModel, str]] | None = key(
        "Regular expressions, each found in a line of the compiler's log.", ["is repeated"]
    )


def _budget_field(budget: BudgetKey) -> tuple[Any, Any]:
    """The type and the field of one budget, as `create_model` takes them."""
    limit: Any = Index
    if budget.from_text:
        limit = Annotated[Index, size_from_text(budget.from_text), OR_TEXT]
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
    warnings: list[str] | None = key(
        "A part of the text of each warning that the case must give. These are not shown.",
        ["was not applied"],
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
