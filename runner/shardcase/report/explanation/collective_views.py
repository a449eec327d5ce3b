"""A collective in words: its group, what it sends, and why it is there."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from shardcase.protocol.plan import WHY_UNCOUNTED, Collective
from shardcase.report import notation
from shardcase.report.explanation.causes import cause
from shardcase.report.explanation.placement import Placement
from shardcase.report.notation import nested, size

_MOST_GROUPS = 4


@dataclass(frozen=True)
class CollectiveView:
    op: str
    direction: str
    ranks: str
    amount: str
    """What one rank sends or receives, each of the `times` that it runs in a step."""
    times: int
    cause: str
    line: str
    """The Python line that caused it, if that is known."""


def collective_view(
    collective: Collective, why: str, times: int, groups: Sequence[tuple[int, ...]]
) -> CollectiveView:
    first, *others = groups
    ranks = [notation.ranks(first), *map(notation.numbers, others[: _MOST_GROUPS - 1])]
    if len(groups) > _MOST_GROUPS:
        ranks.append(f"{len(groups) - _MOST_GROUPS} more groups")
    amount = f"sends {size(collective.bytes, exact=True)}"
    if collective.uncounted:
        amount = f"sends ? bytes ({WHY_UNCOUNTED[collective.uncounted]})"
    if collective.op == "Receive":
        amount = f"gets {nested(collective.shape)} {collective.dtype}"
    line = collective.line or ""
    return CollectiveView(
        collective.op, collective.direction, " | ".join(ranks), amount, times, why, line
    )


def collectives_by_layer(placement: Placement) -> dict[str | None, tuple[CollectiveView, ...]]:
    """The collectives of each layer. One that several groups of ranks run alike is shown once."""
    groups: dict[tuple[Collective, str, int, int], dict[tuple[int, ...], None]] = {}
    for plan in placement.plans:
        seen: Counter[Collective] = Counter()
        for collective, times in Counter(plan.communication).items():
            kind = replace(collective, ranks=())
            seen[kind] += 1
            key = kind, cause(collective, plan.rank, placement), times, seen[kind]
            groups.setdefault(key, {})[collective.ranks] = None
    views: dict[str | None, Counter[CollectiveView]] = defaultdict(Counter)
    for (kind, why, times, _), members in groups.items():
        # Collectives that differ only in what is not shown, such as the shape, count together.
        views[placement.home(kind)][collective_view(kind, why, 1, list(members))] += times
    return {
        path: tuple(
            replace(view, times=found[view])
            for view in sorted(found, key=lambda view: view.direction == "backward")
        )
        for path, found in views.items()
    }
