"""What a rank communicates, in a few tables: by role, by group, and the largest collectives."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import TypeVar

from shardcase.program.paths import for_every_copy
from shardcase.protocol.plan import Collective, Plan, count_by_op
from shardcase.report import notation
from shardcase.report.explanation.placement import Placement
from shardcase.report.explanation.table import Table, TableRow
from shardcase.report.notation import fold_paths, nested, size
from shardcase.words import counted, listed

_Key = TypeVar("_Key", bound=Hashable)

_MOST_GROUPS = 8
_MOST_COLLECTIVES = 5
_MOST_LAYERS = 8
_DIRECTIONS = ("Forward", "Backward")


def communication_tables(plan: Plan) -> list[Table]:
    if not plan.communication:
        return []
    return [_by_role(plan), _by_group(plan), _largest(plan)]


def sent_by(collectives: Iterable[Collective]) -> int:
    """The bytes that can be counted."""
    return sum(each.bytes or 0 for each in collectives)


def _amount(collectives: Sequence[Collective]) -> str:
    known = sent_by(collectives)
    if all(each.bytes is not None for each in collectives):
        return size(known) if collectives else "-"
    return f"{size(known)} + ?" if known else size(None)


def _grouped(
    collectives: Iterable[Collective], key: Callable[[Collective], _Key]
) -> list[tuple[_Key, list[Collective]]]:
    """Those that send the most come first."""
    groups = defaultdict(list)
    for each in collectives:
        groups[key(each)].append(each)
    return sorted(groups.items(), key=lambda group: -sent_by(group[1]))


def _by_direction(label: str, members: Sequence[Collective]) -> TableRow:
    forward = [each for each in members if each.direction == "forward"]
    backward = [each for each in members if each.direction == "backward"]
    kinds = ", ".join(f"{count:,} {op}" for op, count in count_by_op(members).items())
    return TableRow((label, _amount(forward), _amount(backward)), kinds)


def _by_role(plan: Plan) -> Table:
    groups = _grouped(plan.communication, lambda each: each.role)
    rows = tuple(_by_direction(role, members) for role, members in groups)
    return Table(f"What rank {plan.rank} sends, by role", ("Role", *_DIRECTIONS), "<>>", rows)


def _by_group(plan: Plan) -> Table:
    groups = _grouped(plan.communication, lambda each: each.ranks)
    shown = groups if len(groups) <= _MOST_GROUPS else groups[: _MOST_GROUPS - 1]
    rows = [_by_direction(notation.ranks(ranks), members) for ranks, members in shown]
    if rest := groups[len(shown) :]:
        others = [each for _, members in rest for each in members]
        rows.append(_by_direction(f"{len(rest):,} more groups", others))
    title = f"What rank {plan.rank} sends, by group"
    return Table(title, ("Group", *_DIRECTIONS), "<>>", tuple(rows))


def _largest(plan: Plan) -> Table:
    """The executions of a collective count together, also those in the copies of a layer."""

    @cache  # a large step runs the same few many times
    def kind(each: Collective) -> Collective:
        return replace(each, layer=each.layer and for_every_copy(each.layer), source=None)

    groups = _grouped((each for each in plan.communication if each.op != "Receive"), kind)
    rows = []
    for first, members in groups[:_MOST_COLLECTIVES]:
        layers = _folded(each.layer for each in members if each.layer)
        about = [first.role, layers and f"for {layers}", first.line and f"at {first.line}"]
        cells = f"{len(members):,} x {size(first.bytes)}", first.op, first.direction
        note = " ".join(filter(None, about))
        rows.append(TableRow((_amount(members), *cells, notation.ranks(first.ranks)), note))
    rest = [each for _, members in groups[_MOST_COLLECTIVES:] for each in members]
    return Table(
        f"The largest collectives of rank {plan.rank}",
        ("Sends", "Runs", "Collective", "Direction", "Group"),
        ">><<<",
        tuple(rows),
        f"The rest, {len(rest):,} in all, sends {_amount(rest)}." if rest else "",
    )


def _folded(paths: Iterable[str]) -> str:
    folded = fold_paths((path, None) for path in dict.fromkeys(paths))
    return listed([f"`{path}`" for path, _ in folded], most=3)


def layers_without_strategy(placement: Placement) -> list[Table]:
    """Layers whose strategy was left to the compiler, and whose operand or output is moved."""
    found: dict[str, dict[int, list[Collective]]] = {}
    for plan in placement.plans:
        moves = Counter(each for each in plan.collectives if each.role == "redistribution")
        for move, times in moves.items():
            for path in _ends(move, placement):
                if placement.has_no_strategy(path):
                    found.setdefault(path, {}).setdefault(plan.rank, []).extend([move] * times)
    copies: dict[tuple[str, str, str, str], dict[str, list[Collective]]] = {}
    for path, by_rank in found.items():
        placed = placement.operators[path]
        op, line = placement.op_of(path), placement.line_of(path)
        key = for_every_copy(path), op, nested(placed.strategy) if placed.strategy else "-", line
        copies.setdefault(key, {})[path] = max(by_rank.values(), key=sent_by)
    entries = [
        (key, paths, [move for moves in paths.values() for move in moves])
        for key, paths in copies.items()
    ]
    entries.sort(key=lambda entry: -sent_by(entry[2]))
    rows = [
        TableRow((_amount(moves), op, strategy), _folded(paths) + (line and f" at {line}"))
        for (_, op, strategy, line), paths, moves in entries[:_MOST_LAYERS]
    ]
    rest = sum(len(paths) for _, paths, _ in entries[_MOST_LAYERS:])
    more = f"Not shown: {counted(rest, 'more layer')}. " if rest else ""
    table = Table(
        "Layers without a strategy that force a redistribution",
        ("Sends", "Operator", "Applied"),
        "><<",
        tuple(rows),
        f"{more}To avoid it, give a layer a strategy that fits its neighbours.",
    )
    return [table] if rows else []


def _ends(move: Collective, placement: Placement) -> list[str]:
    """The operators between which a value is moved. A Reshape only passes on their layouts."""
    ends: list[str] = []
    for start, neighbours in (
        (placement.home(move), placement.users),
        (placement.producer(move), placement.sources),
    ):
        reached = [start] if start else []
        for path in reached:  # it grows
            if placement.op_of(path) == "Reshape":
                reached += [each for each in neighbours.get(path, ()) if each not in reached]
            elif path not in ends:
                ends.append(path)
    return ends
