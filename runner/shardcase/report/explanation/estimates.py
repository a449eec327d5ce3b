"""The estimated costs of a step in words and tables: its memory, and its time."""

from collections.abc import Iterator

from shardcase.protocol.costs import Memory
from shardcase.protocol.plan import Plan
from shardcase.report.contents import Entry
from shardcase.report.explanation.table import Table, TableRow
from shardcase.report.notation import duration, nested, size
from shardcase.verdict.step_time import StepTime

_MOST_TENSORS = 5


def estimate_lines(entry: Entry) -> Iterator[tuple[str, str]]:
    """A label and a sentence for each estimate that is about all ranks together."""
    if entry.fit_note:
        yield "memory", entry.fit_note
    if entry.step_time:
        yield "time", _step_time(entry.step_time)


def _step_time(time: StepTime) -> str:
    if time.seconds is None:
        return f"the step time can't be estimated: {time.why_unknown}"
    assumption = " It assumes that collectives spread their data evenly." if time.even_load else ""
    return (
        f"a step takes an estimated {duration(time.seconds)} on {time.hardware}:"
        f" {duration(time.compute)} compute, {duration(time.communication)} communication,"
        f" {duration(time.waiting)} waiting. Use it only to rank layouts.{assumption}"
    )


def fullest(entry: Entry) -> Plan | None:
    """The compiled rank that has the least room."""
    peaks = {plan.rank: plan.memory.at_least for plan in entry.plans if plan.memory}
    rank = entry.fit.rank if entry.fit else max(peaks, key=peaks.__getitem__, default=None)
    return next((plan for plan in entry.plans if plan.rank == rank), None)


def peak_parts(memory: Memory) -> str:
    parts = ", ".join(f"{size(amount)} {part}" for part, amount in memory.parts.items() if amount)
    if memory.peak is None:
        return f"is unknown, because {memory.why_unknown}" + (
            parts and f"; it has at least {parts}"
        )
    return f"has {parts or 'no tensor'}"


def largest_tensors(plan: Plan) -> list[Table]:
    if not (plan.memory and plan.memory.largest):
        return []
    rows = tuple(
        TableRow(
            (size(each.bytes), each.part, f"{each.count:,} x {nested(each.shape)} {each.dtype}"),
            f"{each.op} `{each.layer}`" if each.layer else each.op,
        )
        for each in plan.memory.largest[:_MOST_TENSORS]
    )
    title = f"The largest tensors at the estimated peak of rank {plan.rank}"
    return [Table(title, ("Size", "Part", "Tensors"), "><<", rows)]
