"""The summary of a case's plans, as lines for a terminal."""

from collections.abc import Iterator

from shardcase.report.escape import column_widths, visible, width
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


def totals_lines(placement: Placement, style: Style) -> Iterator[str]:
    exact = exact_totals(placement.plans)
    if len(exact) > _MOST_EXACT_TOTALS:
        yield from table_lines(totals_table(placement), style)
        return
    for totals in exact:
        yield from ("", *wrapped(f"Totals for {totals.ranks}, in one step", style, "", "", "bold"))
        for label, text in totals.lines:
            yield from labelled(label, text, style)


def summary_lines(placement: Placement, style: Style) -> Iterator[str]:
    """The totals of all compiled ranks, and tables for the rank that sends the most."""
    yield from totals_lines(placement, style)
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
    room = style.columns - width(head) - 4
    beside = room >= min(30, max((width(row.note) for row in table.rows), default=0))
    yield from wrapped(head.rstrip(), style, "  ", "      ", "dim")
    for line, row in zip(lines, table.rows, strict=True):
        if row.note and beside:
            first, *rest = wrapped(
                row.note, style, " " * (width(line) + 4), " " * (width(line) + 4)
            )
            yield from (f"  {style.paint(line)}{first[width(line) + 2 :]}", *rest)
        else:
            yield from wrapped(line.rstrip(), style, "  ", "      ")
            yield from wrapped(row.note, style, "      ", "      ", "dim") if row.note else ()
    if table.remark:
        yield from wrapped(table.remark, style, "  ", "  ", "dim")


def _aligned(text: str, columns: int, align: str) -> str:
    padding = " " * (columns - width(text))
    return text + padding if align == "<" else padding + text
