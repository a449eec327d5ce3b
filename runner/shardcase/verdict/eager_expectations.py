"""What a case expects of a compiled graph, where its script has run eagerly and has none."""

from dataclasses import replace

from shardcase.case.case import PlanExpectation
from shardcase.verdict.miss import Miss
from shardcase.verdict.result import Outcome

_OF_A_GRAPH = ("strategies", "slices", "layouts")


def without_graph_keys(block: PlanExpectation) -> tuple[PlanExpectation, list[Miss]]:
    """The rest of the block, and a miss for each of those keys."""
    unknown = [
        Miss(
            f"`{key}` can't be checked, because a script in PyNative mode has no compiled graph",
            keys=(key,),
            fix="expect them only in a graph-mode case",
            outcome=Outcome.UNVERIFIED,
        )
        for key in _OF_A_GRAPH
        if getattr(block, key)
    ]
    return replace(block, strategies={}, slices={}, layouts={}), unknown
