"""An explanation as lines for a terminal. Only ASCII is drawn, so it pastes anywhere."""

from collections.abc import Iterator, Sequence

from shardcase.report.escape import visible, width
from shardcase.report.explanation.grid import Block, Grid
from shardcase.report.explanation.views import (
    CollectiveView,
    Explanation,
    LayerView,
    OperandView,
)
from shardcase.report.text import Style, wrapped

_MARGIN = " " * 12
_GAP = "..."


def explanation_lines(explanation: Explanation, style: Style) -> Iterator[str]:
    drawn: dict[Grid, str] = {}
    for path, layer in explanation.layers:
        yield ""
        yield from _layer(path, layer, drawn, style)
    if explanation.elsewhere:
        yield from ("", style.paint("Outside the layers", "bold"))
        for collective in explanation.elsewhere:
            yield from _collective(collective, style)
    if explanation.parameters:
        yield from ("", style.paint("Parameters that a rank holds", "bold"))
        names = min(max(width(path) for path, _ in explanation.parameters), 28)
        for path, held in explanation.parameters:
            whole = "whole" if held.shape == held.slice else held.shape and f"of {held.shape}"
            text = " ".join(filter(None, (held.slice, whole, held.ranks and f"on {held.ranks}")))
            yield from wrapped(f"{_pad(path, names)}  {text}", style, "  ", " " * (names + 4))
    for totals in explanation.totals:
        yield from ("", style.paint(f"Totals for {totals.ranks}, in one step", "bold"))
        ways = f"{totals.forward} forward, {totals.backward} backward"
        yield from _row("sends", f"{totals.sent}: {ways}", style)
        yield from _row("in", totals.collectives.replace("none", "no collective"), style)
        yield from _row("holds", f"{totals.parameters} of parameters", style)


def _row(label: str, text: str, style: Style, look: str = "") -> Iterator[str]:
    return wrapped(text, style, f"  {label:10}", _MARGIN, look)


def _layer(path: str, layer: LayerView, drawn: dict[Grid, str], style: Style) -> Iterator[str]:
    stage = "" if layer.stage is None else f"  (stage {layer.stage})"
    yield from wrapped(f"{path}  {layer.op}{stage}", style, "", "    ", "bold")
    if layer.written or layer.applied:
        yield from _row("written", layer.written or "none", style)
    if layer.applied:
        remark = "  NOT as written" if layer.overridden else ""
        yield from _row("applied", layer.applied + remark, style, "red" if remark else "")
    if layer.repeated:
        yield from _row("repeated", f"{layer.repeated}; repeaters are in ( )", style, "yellow")
    names = max((width(operand.name) for operand in layer.operands), default=0)
    nearby = dict(drawn)
    drawn.clear()  # a reader is sent back one layer at most
    for operand in layer.operands:
        name = f"`{operand.name}`" if operand.name else "the output"
        same = operand.grid and operand.grid.corner and nearby.get(operand.grid)
        text = f"{_pad(operand.name, min(names, 20))}  {_operand(operand, same or '')}"
        yield from _row("output" if operand.output else "operand", text.rstrip(), style)
        if operand.grid and operand.grid.corner and not same:
            yield from _grid(operand.grid, style)
            nearby[operand.grid] = name
            drawn[operand.grid] = "above"
    for collective in layer.collectives:
        yield from _collective(collective, style)


def _operand(operand: OperandView, same_as: str) -> str:
    shape = f"{operand.shape} {operand.dtype}"
    if operand.grid and not operand.grid.corner:
        block = operand.grid.blocks[0][0]
        return f"{shape}, whole on ranks {_block(block)}"
    if not operand.slice:
        return shape
    if operand.slice == operand.shape and "?" not in operand.shape:
        return f"{shape}, whole"
    return f"{shape}, slice {operand.slice}" + (f", ranks as {same_as}" if same_as else "")


def _collective(view: CollectiveView, style: Style) -> Iterator[str]:
    times = f", {view.times} times" if view.times > 1 else ""
    text = f"{view.op}, {view.ranks}, sends {view.bytes}{times}"
    yield from _row(view.direction, text, style, "cyan")
    yield from _row("", view.cause, style)


def _block(block: Block | None) -> str:
    if block is None:
        return _GAP
    return f"{block.ranks} ({block.repeaters})" if block.repeaters else block.ranks


def _grid(grid: Grid, style: Style) -> Iterator[str]:
    """Ranks by block. What is too wide is turned on its side, and then loses middle columns."""
    table = [[grid.corner, *(_GAP if label is None else label for label in grid.columns)]]
    for label, blocks in zip(grid.rows, grid.blocks, strict=True):
        table.append([_GAP if label is None else label or "ranks", *map(_block, blocks)])
    indent = " " * 4
    room = style.columns - len(indent)
    if _table_width(table) > room and len(table) < len(table[0]):
        table = [list(column) for column in zip(*table, strict=True)]
        table[0][0] = "dim " + " \\ ".join(reversed(grid.corner[4:].split(" \\ ")))
    while _table_width(table) > room and len(table[0]) > 3:
        last = [_GAP] if len(table[0]) == 4 else None
        table = [row[:2] + last if last else [*row[:-3], _GAP, row[-1]] for row in table]
    if _table_width(table) <= style.columns - len(_MARGIN):
        indent = _MARGIN
    widths = _widths(table)
    for number, row in enumerate(table):
        label, *cells = (cell.ljust(each) for cell, each in zip(row, widths, strict=True))
        if number == 0:
            yield indent + style.paint(f"{label} {' '.join(cells)}".rstrip(), "dim")
        else:
            yield f"{indent}{style.paint(label, 'dim')}|{'|'.join(cells)}|"


def _widths(table: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(len, column)) for column in zip(*table, strict=True)]


def _table_width(table: Sequence[Sequence[str]]) -> int:
    return sum(_widths(table)) + len(table[0])


def _pad(text: str, columns: int) -> str:
    return text + " " * (columns - width(visible(text)))
