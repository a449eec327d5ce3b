"""What the page shows of a case's plans: the totals, and a view for each compiled rank."""

from typing import Any

from shardcase.protocol.costs import Memory
from shardcase.protocol.plan import Plan
from shardcase.report.contents import Entry
from shardcase.report.explanation.diagram import diagram_of
from shardcase.report.explanation.estimates import largest_tensors
from shardcase.report.explanation.placement import Placement
from shardcase.report.explanation.summary import communication_tables, layers_without_strategy
from shardcase.report.explanation.totals import totals_table
from shardcase.report.explanation.views import explain, setting
from shardcase.report.notation import size

_MOST_RANKS = 32
_MOST_IN_A_LIST = 300
_MOST_NODES = 600


def plans_of(entry: Entry) -> dict[str, Any]:
    if entry.net is None:
        return {}
    placement = Placement(entry.net, entry.plans)
    shown = _shown_plans(placement)
    return {
        "setting": setting(placement),
        "totals": totals_table(placement) if shown else None,
        "ranks": [_rank_view(placement.of_rank(plan), entry) for plan in shown]
        or [_graph(placement)],
        "moreRanks": len(entry.plans) - len(shown),
    }


def _shown_plans(placement: Placement) -> list[Plan]:
    """The first compiled rank of every stage, and as many other ranks as there is room for."""
    plans = sorted(placement.plans, key=lambda plan: plan.rank)
    firsts = {placement.stage(plan.rank): plan.rank for plan in reversed(plans)}.values()
    others = [plan.rank for plan in plans if plan.rank not in firsts]
    shown = {*firsts, *others[: max(_MOST_RANKS - len(firsts), 0)]}
    return [plan for plan in plans if plan.rank in shown]


def _rank_view(placement: Placement, entry: Entry) -> dict[str, Any]:
    (plan,) = placement.plans
    stage = f"stage {placement.stage(plan.rank)}, " if placement.net.stages > 1 else ""
    lists = vars(explain(placement))
    return {
        "name": f"{stage}rank {plan.rank}",
        "memory": _memory(plan, entry),
        "tables": [
            *largest_tensors(plan),
            *communication_tables(plan),
            *layers_without_strategy(placement),
        ],
        **{name: items[:_MOST_IN_A_LIST] for name, items in lists.items()},
        "hidden": {name: len(items[_MOST_IN_A_LIST:]) for name, items in lists.items()},
        **_graph(placement),
    }


def _memory(plan: Plan, entry: Entry) -> dict[str, Any] | None:
    memory, fit = plan.memory, entry.fit
    if memory is None or not memory.curve:
        return None
    # Ranks may have budgets of their own, and the report keeps only that of the fullest.
    limit = fit.limit if fit and (fit.rank == plan.rank or not entry.has_memory_budget) else None
    unknown = memory.peak is None
    return {
        "title": f"Estimated memory of rank {plan.rank} over one step",
        "parts": [(part, size(amount)) for part, amount in memory.parts.items()],
        "curve": memory.curve,
        "peak": f"peak {'at least ' * unknown}{size(memory.at_least)}",
        "limit": limit and {"bytes": limit, "text": f"limit {size(limit)}"},
        "remark": _why_a_lower_bound(memory) if unknown else "",
    }


def _why_a_lower_bound(memory: Memory) -> str:
    worst = "" if memory.at_most is None else f" The worst case needs {size(memory.at_most)}."
    return f"This is a lower bound: {memory.why_unknown}.{worst}"


def _graph(placement: Placement) -> dict[str, Any]:
    diagram = diagram_of(placement)
    drawn = diagram.edges and len(diagram.nodes) <= _MOST_NODES
    return {"nodeCount": len(diagram.nodes), "graph": diagram if drawn else None}
