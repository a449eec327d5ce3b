"""The summary of a case's plans, as lines for a terminal."""

from collections.abc import Iterator

from shardcase.report.contents import Entry
from shardcase.report.escape import column_widths, visible, width
from shardcase.report.explanation.estimates import (
    estimate_lines,
    fullest,
    largest_tensors,
    peak_parts,
)
from shardcase.report.explanation.lines import labelled
from shardcase.report.explanation.placement import Placement
from shardcase.report.explanation.summary import (
    communication_tables,
    layers_without_strategy,
    sent_by,
)
from shardcase.report.explanation.table import Table
from shardcase.report.explanation.totals import exact_totals, totals_table
from shardcase.report.wording import Style, wrapped

_MOST_EXACT_TOTALS = 2
_NARROWEST_NOTE = 30


def totals_lines(placement: Placement, style: Style) -> Iterator[str]:
    exact = exact_totals(placement.plans)
    if len(exact) > _MOST_EXACT_TOTALS:
        yield from table_lines(totals_table(placement), style)
        return
    for totals in exact:
        yield from ("", *wrapped(f"Totals for {totals.ranks}, in one step", style, "", "", "bold"))
        for label, text in totals.lines:
            yield from labelled(label, text, style)


def summary_lines(placement: Placement, entry: Entry, style: Style) -> Iterator[str]:
    """The totals of all compiled ranks, and tables for the fullest and for the busiest one."""
    yield from totals_lines(placement, style)
    if (plan := fullest(entry)) and plan.memory:
        yield from ("", style.paint("Estimates", "bold"))
        parts = "parts", f"the peak of rank {plan.rank} {peak_parts(plan.memory)}"
        for label, text in sorted([*estimate_lines(entry), parts]):
            yield from labelled(label, text, style)
        for table in largest_tensors(plan):
            yield from table_lines(table, style)
    busiest = max(placement.plans, key=lambda plan: sent_by(plan.communication))
    tables = communication_tables(busiest)
    if tables and len(placement.plans) > 1:
        text = f"No compiled rank sends more than rank {busiest.rank}. `--rank N` shows another."
        yield from ("", *wrapped(text, style, "", "", "dim"))
    for table in (*tables, *layers_without_strategy(placement)):
        yield from table_lines(table, style)


def table_lines(table: Table, style: Style) -> Iterator[str]:
    """A row's note stands beside it if all notes fit there, and otherwise below it."""
    yield from ("", *wrapped(table.title, style, "", "  ", "bold"))
    rows = [table.heads, *(row.cells for row in table.rows)]
    cells = [[visible(cell, style.encoding) for cell in row] for row in rows]
    widths = column_widths(cells)
    head, *lines = ("  ".join(map(_aligned, row, widths, table.align)) for row in cells)
    longest = max((width(row.note) for row in table.rows), default=0)
    words = (width(word) for row in table.rows for word in row.note.split())
    needed = max([min(longest, _NARROWEST_NOTE), *words])
    beside = needed <= style.columns - width(head) - 4
    indent = " " * (4 + (width(head) if beside else min(widths[0], 12)))
    yield from wrapped(head.rstrip(), style, "  ", "      ", "dim")
    for line, row in zip(lines, table.rows, strict=True):
        note = list(wrapped(row.note, style, indent, indent, "dim")) if row.note else []
        if note and beside:
            yield f"  {style.paint(line)}  {note.pop(0).removeprefix(indent)}"
        else:
            yield from wrapped(line.rstrip(), style, "  ", "      ")
        yield from note
    if table.remark:
        yield from wrapped(table.remark, style, "  ", "  ", "dim")


def _aligned(text: str, columns: int, align: str) -> str:
    padding = " " * (columns - width(text))
    return text + padding if align == "<" else padding + text
