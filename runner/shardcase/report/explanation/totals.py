"""The totals of each compiled rank, in one step."""

from collections.abc import Sequence
from dataclasses import dataclass

from shardcase.protocol.metrics import COMM_BYTES, METRICS, PEAK_MEMORY, Metric
from shardcase.protocol.plan import Plan, count_by_op
from shardcase.report import notation
from shardcase.report.explanation.placement import Placement
from shardcase.report.explanation.table import Table, TableRow
from shardcase.report.notation import rounded, size

_Lines = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Totals:
    ranks: str
    lines: _Lines
    """The label and the text of each line."""


def exact_totals(plans: Sequence[Plan]) -> list[Totals]:
    """Ranks that have equal totals share one entry."""
    ranks: dict[_Lines, list[int]] = {}
    for plan in plans:
        ranks.setdefault(_lines(plan), []).append(plan.rank)
    return [Totals(notation.ranks(which), lines) for lines, which in ranks.items()]


def _lines(plan: Plan) -> _Lines:
    lines = []
    for metric in _metrics([plan]):
        found, (label, text) = metric.measure(plan), metric.total
        amount = _amount(metric, found.value, exact=True)
        parts = {} if metric is PEAK_MEMORY else found.parts  # those have a line of their own
        made_of = ", ".join(f"{_amount(metric, n)} {name}" for name, n in parts.items())
        lines.append((label, text.format(amount) + (made_of and f": {made_of}")))
        if metric is COMM_BYTES:  # the collectives stand beside the bytes that they send
            kinds = ", ".join(f"{n:,} {op}" for op, n in count_by_op(plan.communication).items())
            lines.append(("runs", kinds or "no collective"))
    return tuple(lines)


def totals_table(placement: Placement) -> Table:
    """The same in rounded figures, with one row for all ranks of a stage that have equal ones."""
    pipeline, metrics = placement.net.stages > 1, _metrics(placement.plans)
    ranks: dict[tuple[int, tuple[str, ...]], list[int]] = {}
    for plan in placement.plans:
        amounts = (_amount(metric, metric.measure(plan).value) for metric in metrics)
        cells = f"{len(plan.communication):,}", *amounts
        ranks.setdefault((placement.stage(plan.rank), cells), []).append(plan.rank)
    rows = tuple(
        TableRow((*[str(stage)] * pipeline, notation.numbers(which), *cells))
        for (stage, cells), which in ranks.items()
    )
    heads = *["Stage"] * pipeline, "Rank", "Collectives", *(each.page_column for each in metrics)
    return Table("Totals for each compiled rank, in one step", heads, ">" * len(heads), rows)


def _metrics(plans: Sequence[Plan]) -> list[Metric]:
    return [each for each in METRICS if not all(each.measure(plan).absent for plan in plans)]


def _amount(metric: Metric, value: int | None, *, exact: bool = False) -> str:
    if metric.unit == "bytes":
        return size(value, exact=exact)
    if value is None:
        return f"? {metric.unit}"
    short = rounded(value, metric.unit)
    return f"{value:,} {metric.unit} ({short})" if exact and value >= 1000 else short
