"""A table of a summary. The terminal and the page show the same ones."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TableRow:
    cells: tuple[str, ...]
    note: str = ""
    """A sentence or a name, which may be too long for a column."""


@dataclass(frozen=True)
class Table:
    title: str
    heads: tuple[str, ...]
    align: str
    """For each column, `<` or `>`."""
    rows: tuple[TableRow, ...]
    remark: str = ""
    """A sentence below the rows."""
