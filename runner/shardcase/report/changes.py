"""What changed between two reports: outcomes, and what the compiler made of each case."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from shardcase.protocol.metrics import METRICS
from shardcase.protocol.plan import Collective, Plan
from shardcase.report import notation
from shardcase.report.contents import Entry, Report
from shardcase.report.notation import fold_paths, nested
from shardcase.report.wording import Style, entry_message, shorten
from shardcase.words import counted, listed


@dataclass(frozen=True)
class Change:
    id: str
    kind: Literal["outcome", "plan", "added", "removed"]
    headline: str
    details: tuple[str, ...] = ()
    worse: bool = False


def changes(old: Report, new: Report, *, plans: bool = True) -> list[Change]:
    """The cases that differ, not counting times, caching, wording or the order of collectives."""
    before = {entry.id: entry for entry in old.cases}
    after = {entry.id: entry for entry in new.cases}
    found = []
    for id in {**after, **before}:
        if id not in before:
            outcome = after[id].outcome
            found.append(Change(id, "added", f"added, {outcome}", worse=not outcome.good))
        elif id not in after:
            found.append(Change(id, "removed", f"removed, was {before[id].outcome}"))
        elif change := _change(before[id], after[id], plans=plans):
            found.append(change)
    return found


def _change(old: Entry, new: Entry, *, plans: bool) -> Change | None:
    details: list[str] = []
    if plans and (old.outcome is new.outcome or (old.plans and new.plans)):
        details += _ranks_changes(old, new)
    if old.outcome is not new.outcome:
        why = [shorten(line, 300) for line in entry_message(new).splitlines()[:3]]
        worse = old.outcome.good and not new.outcome.good
        return Change(new.id, "outcome", f"{old.outcome} -> {new.outcome}", (*why, *details), worse)
    if details:
        return Change(new.id, "plan", f"{new.outcome}, with another plan", tuple(details))
    return None


def _ranks_changes(old: Entry, new: Entry) -> Iterator[str]:
    before = {plan.rank: plan for plan in old.plans}
    after = {plan.rank: plan for plan in new.plans}
    ranks: dict[str, list[int]] = {}
    for rank in sorted({*before, *after}):
        if rank in before and rank in after:
            lines = list(_plan_changes(before[rank], after[rank]))
        else:
            lines = ["has a plan now" if rank in after else "has no plan any more"]
        for line in lines:
            ranks.setdefault(line, []).append(rank)
    for line, which in ranks.items():
        yield f"{notation.ranks(which)}: {line}"


def _plan_changes(old: Plan, new: Plan) -> Iterator[str]:
    yield from _map_changes("strategy", old.strategies, new.strategies)
    yield from _map_changes("slice", old.slices, new.slices)
    # The same strategy may use other ranks, so compare device matrices where both plans have one.
    before, after = {}, {}
    for path, layer in new.layers.items():
        earlier = old.layers[path].device_matrix if path in old.layers else None
        if earlier and layer.device_matrix and old.strategies.get(path) == new.strategies.get(path):
            before[path], after[path] = earlier, layer.device_matrix
    yield from _map_changes("device matrix", before, after)
    yield from _collective_changes(old, new)
    if old.eager != new.eager:
        yield "runs eagerly, and was compiled" if new.eager else "is compiled, and ran eagerly"
    elif set(old.replaced) != set(new.replaced):
        yield f"replaced operators {nested(old.replaced)} -> {nested(new.replaced)}"
    for metric in METRICS:
        was, now = metric.measure(old), metric.measure(new)
        if was.value != now.value and not (was.absent or now.absent):
            yield f"{metric.noun} {_exact(was.value)} -> {_exact(now.value)}"


def _exact(number: int | None) -> str:
    return "unknown" if number is None else f"{number:,}"


def _map_changes(what: str, old: Mapping[str, object], new: Mapping[str, object]) -> Iterator[str]:
    def side(values: Mapping[str, object], path: str) -> str:
        return nested(values[path]) if path in values else "none"

    sides = ((path, (side(old, path), side(new, path))) for path in {**new, **old})
    for path, (was, now) in fold_paths((path, pair) for path, pair in sides if pair[0] != pair[1]):
        yield f"{what} of `{path}` {was} -> {now}"


def _collective_changes(old: Plan, new: Plan) -> Iterator[str]:
    def identity(c: Collective) -> tuple[str, str, tuple[int, ...], int | None, str]:
        return c.op, c.direction, c.ranks, c.bytes, " or ".join(c.possible_layers) or c.layer or ""

    before, after = (Counter(map(identity, plan.communication)) for plan in (old, new))
    for sign, surplus, plan in (("-", before - after, old), ("+", after - before, new)):
        # The Python line is shown, but not compared: an edit above it would move it.
        lines: dict[object, list[str]] = defaultdict(list)
        for each in plan.communication if surplus else ():
            lines[identity(each)] += [each.line] if each.line else []
        folded = fold_paths(
            (key[-1], (key[:-1], times, listed(list(dict.fromkeys(lines[key])), "or", 3)))
            for key, times in surplus.items()
        )
        for layer, ((op, direction, ranks, sent), times, line) in folded:
            yield (
                f"{sign} {f'{times} x ' * (times > 1)}{op}{f' at `{layer}`' * bool(layer)},"
                f" {direction}, {notation.ranks(ranks)}, {_exact(sent)} bytes"
                + (line and f" ({line})")
            )


def change_text(change: Change, style: Style) -> str:
    look = "red" if change.worse else "yellow"
    head = f"{style.paint(change.id, 'bold')}  {style.paint(change.headline, look)}"
    return "\n".join([head, *(f"  {style.paint(line)}" for line in change.details)])


def changes_summary(found: list[Change], new: Report) -> str:
    kinds: Counter[str] = Counter(change.kind for change in found)
    same = len(new.cases) - len(found) + kinds["removed"]
    if not found:
        return f"no differences in {counted(same, 'case')}"
    changed = [f"{counted(n, kind)} changed" for kind in ("outcome", "plan") if (n := kinds[kind])]
    cases = [f"{counted(n, 'case')} {kind}" for kind in ("added", "removed") if (n := kinds[kind])]
    return ", ".join([*changed, *cases, f"{counted(same, 'case')} the same"])
