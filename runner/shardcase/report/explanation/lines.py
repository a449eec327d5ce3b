"""An explanation as lines for a terminal. Only ASCII is drawn, so it pastes anywhere."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from shardcase.program.paths import for_every_copy
from shardcase.report.escape import column_widths, visible, width
from shardcase.report.explanation.collective_views import CollectiveView
from shardcase.report.explanation.grid import Block, Grid
from shardcase.report.explanation.views import Explanation, LayerView, OperandView
from shardcase.report.wording import Style, wrapped

_MARGIN = " " * 12
_GAP = "..."
_SMALL_GRID = 16


def explanation_lines(explanation: Explanation, style: Style) -> Iterator[str]:
    drawn: dict[Grid, str] = {}
    first_copies: dict[tuple[str, LayerView], str] = {}
    for path, layer in explanation.layers:
        stage = layer.stage and f"  ({layer.stage})"
        yield from ("", *wrapped(f"{path}  {layer.op}{stage}", style, "", "    ", "bold"))
        sharding = for_every_copy(path), replace(layer, collectives=())
        if (first := first_copies.setdefault(sharding, path)) == path:
            yield from _sharding(path, layer, drawn, style)
        else:
            others = "other collectives" if layer.collectives else "no collective"
            yield from wrapped(f"sharded as `{first}`, with {others}", style, "  ", "    ")
        yield from _collectives(layer.collectives, style)
    if explanation.elsewhere:
        title = "Collectives without a layer" if explanation.layers else "Collectives"
        yield from ("", style.paint(title, "bold"))
        yield from _collectives(explanation.elsewhere, style)
    if explanation.parameters:
        yield from ("", style.paint("Parameters that a rank holds", "bold"))
        names = min(max(width(path) for path, _ in explanation.parameters), 28)
        for path, held in explanation.parameters:
            whole = "whole" if held.shape == held.slice else held.shape and f"of {held.shape}"
            text = " ".join(filter(None, (held.slice, whole, held.ranks and f"on {held.ranks}")))
            text += held.gathered and f"; it gathers {held.gathered}"
            yield from wrapped(f"{_pad(path, names)}  {text}", style, "  ", " " * (names + 4))


def labelled(label: str, text: str, style: Style, look: str = "") -> Iterator[str]:
    return wrapped(text, style, f"  {label:10}", _MARGIN, look)


def _sharding(path: str, layer: LayerView, drawn: dict[Grid, str], style: Style) -> Iterator[str]:
    if layer.line:
        yield from labelled("line", layer.line, style)
    if layer.written or layer.applied:
        yield from labelled("written", layer.written or "none", style)
    if layer.applied:
        remark = "  NOT as written" if layer.overridden else ""
        yield from labelled("applied", layer.applied + remark, style, "red" if remark else "")
    if layer.repeated:
        text = f"{layer.repeated}. Grids show the repeaters in ( )."
        yield from labelled("repeated", text, style, "yellow")
    names = max((width(operand.name) for operand in layer.operands), default=0)
    earlier = dict(drawn)
    last = next(reversed(drawn), None)
    drawn.clear()  # a grid is drawn again unless this layer, or the one before, has it
    here: dict[Grid, str] = {}
    for operand in layer.operands:
        grid = operand.grid if operand.grid and operand.grid.corner else None
        known = grid and ("same grid" if grid == last else here.get(grid) or earlier.get(grid))
        text = f"{_pad(operand.name, min(names, 20))}  {_operand(operand, known or '')}"
        yield from labelled("output" if operand.output else "operand", text.rstrip(), style)
        if grid and not known:
            yield from _grid(grid, style)
            here[grid] = f"grid as for {operand.name}"
        if operand.stored:
            text = (
                f"each rank stores only {operand.stored}; the parallel optimizer gathers the rest"
            )
            yield from labelled("", text, style)
        if grid:
            last = grid
            drawn.pop(grid, None)
            drawn[grid] = earlier.get(grid, f"grid as in `{path}`")


def _operand(operand: OperandView, known_grid: str) -> str:
    shape = f"{operand.shape} {operand.dtype}"
    gathered = "gathered " if operand.stored else ""
    if operand.grid and not operand.grid.corner:
        block = operand.grid.blocks[0][0]
        return f"{shape}, {gathered}whole on ranks {_block(block)}"
    if not operand.slice:
        return shape
    if operand.slice == operand.shape and "?" not in operand.shape:
        return f"{shape}, {gathered}whole"
    return f"{shape}, {gathered}slice {operand.slice}" + (f", {known_grid}" if known_grid else "")


def _collectives(views: Sequence[CollectiveView], style: Style) -> Iterator[str]:
    for (cause, line), group in groupby(views, key=lambda view: (view.cause, view.line)):
        for view in group:
            times = f", {view.times:,} times" if view.times > 1 else ""
            text = f"{view.op}, {view.ranks}, {view.amount}{times}"
            yield from labelled(view.direction, text, style, "cyan")
        yield from labelled("", f"{line}: {cause}" if line else cause, style)


def _block(block: Block | None) -> str:
    if block is None:
        return _GAP
    return f"{block.ranks} ({block.repeaters})" if block.repeaters else block.ranks


def _grid(grid: Grid, style: Style) -> Iterator[str]:
    """Draws a grid. It swaps rows and columns to save lines, or to make a small grid fit."""
    indent = " " * 4
    room = style.columns - len(indent)
    table, turned = _table(grid), _table(grid.turned())
    if len(grid.columns) == 1 and len(grid.rows) > 4 and _table_width(turned) <= room:
        table = turned
    elif _table_width(table) > room and len(grid.rows) * len(grid.columns) <= _SMALL_GRID:
        table = min(table, turned, key=_table_width)
    while _table_width(table) > room and len(table[0]) > 3:
        last = [_GAP] if len(table[0]) == 4 else None
        table = [row[:2] + last if last else [*row[:-3], _GAP, row[-1]] for row in table]
    if _table_width(table) <= style.columns - len(_MARGIN):
        indent = _MARGIN
    widths = column_widths(table)
    for number, row in enumerate(table):
        label, *cells = (cell.ljust(each) for cell, each in zip(row, widths, strict=True))
        if number == 0:
            yield indent + style.paint(f"{label} {' '.join(cells)}".rstrip(), "dim")
        else:
            yield f"{indent}{style.paint(label, 'dim')}|{'|'.join(cells)}|"


def _table(grid: Grid) -> list[list[str]]:
    def label(text: str | None) -> str:
        return _GAP if text is None else text or "ranks"

    rows = zip(grid.rows, grid.blocks, strict=True)
    return [
        [grid.corner, *map(label, grid.columns)],
        *([label(row), *map(_block, blocks)] for row, blocks in rows),
    ]


def _table_width(table: Sequence[Sequence[str]]) -> int:
    return sum(column_widths(table)) + len(table[0])


def _pad(text: str, columns: int) -> str:
    return text + " " * (columns - width(visible(text)))
