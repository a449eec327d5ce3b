"""The entries of `collectives`, `operators` and `log` whose count does not hold."""

from collections.abc import Iterator, Sequence

from shardcase.case.case import PlanExpectation
from shardcase.case.expected import CollectivePattern, CountedSearch
from shardcase.case.matching import counted_entries, description, matches_in
from shardcase.protocol.patterns import LogSearch, written_pattern
from shardcase.protocol.plan import Plan
from shardcase.protocol.questions import Matches
from shardcase.verdict.miss import Miss
from shardcase.verdict.result import Outcome
from shardcase.words import counted, listed, tallied, written

_NOUNS = {"collectives": "collective", "operators": "operator", "log": "log line"}


def pattern_misses(block: PlanExpectation, plan: Plan) -> Iterator[Miss]:
    cannot_count = False
    for keys, entry in counted_entries(block):
        found, noun = matches_in(plan, entry), _NOUNS[keys[0]]
        if entry.count.allows_none(found.sure, found.most):
            yield _wrong_count(entry, found, noun, keys)
        elif entry.count.allows_all(found.sure, found.most):
            continue
        elif found.doubt:
            yield Miss(
                f"can't tell how many {noun}s match {_written(entry)}: {found.doubt}",
                keys=keys,
                fix="leave out `layer`, or name a layer around all that are listed"
                if "layer" in found.doubt
                else "",
                outcome=Outcome.UNVERIFIED,
                details=found.examples,
            )
        else:
            cannot_count = True
    if cannot_count:
        yield unknown_communication(plan)


def _wrong_count(
    entry: CollectivePattern | CountedSearch, found: Matches, noun: str, keys: tuple[str, int]
) -> Miss:
    too_few = found.most is not None and found.most < entry.count.least
    number = (found.most or 0) if too_few else found.sure
    bound = "" if found.sure == found.most else "at most " if too_few else "at least "
    verb = "matches" if number == 1 else "match"
    message = f"{bound}{counted(number, noun)} {verb} {_written(entry)}, expected {entry.count}"
    hints = [f"there is no {x.kind} `{x.name}`: {x.fix}" for x in found.unknown_names if x.fix]
    fix = hints[0] if too_few and hints else ""
    return Miss(message, keys=keys, fix=fix, details=found.examples + found.nearest * too_few)


def misspelt_names(block: PlanExpectation, plans: Sequence[Plan]) -> Iterator[Miss]:
    """Names that no rank knows. With one of them, a count of 0 would pass for ever."""
    for keys, entry in counted_entries(block) if plans else ():
        by_rank = [matches_in(plan, entry).unknown_names for plan in plans]
        for unknown in dict.fromkeys(by_rank[0]):
            # Where it is needed, an attribute that the compiler has stopped adding is a failure.
            is_needed = unknown.kind == "attribute" and entry.count.least > 0
            if not is_needed and all(unknown in names for names in by_rank):
                message = {
                    "operator": f"MindSpore has no operator called `{unknown.name}`",
                    "attribute": f"no node of this kind has an attribute called `{unknown.name}`",
                    "layer": f"no layer is called `{unknown.name}`",
                    "tensor": f"no input or parameter is called `{unknown.name}`",
                }[unknown.kind]
                yield Miss(message, keys=keys, fix=unknown.fix, outcome=Outcome.INVALID)


def unknown_communication(plan: Plan) -> Miss:
    ops = list(dict.fromkeys(item.op for item in plan.unknown_collectives))
    return Miss(
        f"the collectives can't be counted: {listed(ops)} communicate{'s' * (len(ops) == 1)} "
        "in a way that shardcase does not know",
        keys=("collectives",),
        fix="check the collectives in a case without that operator",
        outcome=Outcome.UNVERIFIED,
        details=tallied(map(description, plan.unknown_collectives)),
    )


def _written(entry: CollectivePattern | CountedSearch) -> str:
    if isinstance(entry, CollectivePattern):
        data = vars(entry) | {"attrs": dict(entry.attrs) or None, "count": None}
        return written({key: value for key, value in data.items() if value is not None})
    if isinstance(entry.search, LogSearch):
        return f"`{entry.search.pattern}`"
    where = " in the sharded graph" if entry.search.graph == "sharded" else ""
    return written(written_pattern(entry.search.pattern)) + where
