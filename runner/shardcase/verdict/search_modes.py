"""A case's program with one thing changed, to find out what makes a fault go away."""

from dataclasses import replace
from typing import Any

from shardcase.program.model import Cell, Layer, Program

_DEFAULT_SEARCH = "recursive_programming"
_SEARCH_KEYS = ("search_mode", "auto_parallel_search_mode")


def with_layer(program: Program, layer: Layer, **changes: Any) -> Program:
    """`layer` is one of the program's own objects. All its copies and uses change with it."""

    def rewritten(cell: Cell) -> Cell:
        layers = {
            name: replace(layer, **changes) if other is layer else other
            for name, other in cell.layers.items()
        }
        return replace(cell, layers=layers)

    cells = {key: rewritten(cell) for key, cell in program.cells.items()}
    return replace(program, main=rewritten(program.main), cells=cells)


def search_mode(program: Program) -> str | None:
    """None if the compiler does not search for strategies."""
    parallel = program.parallel
    if parallel.get("parallel_mode") != "auto_parallel":
        return None
    if parallel.get("sharding_propagation"):
        return "sharding_propagation"
    return next((parallel[key] for key in _SEARCH_KEYS if key in parallel), _DEFAULT_SEARCH)


def with_search_mode(program: Program, mode: str) -> Program:
    replaced = (*_SEARCH_KEYS, "sharding_propagation")
    kept = {key: value for key, value in program.parallel.items() if key not in replaced}
    return replace(program, parallel={**kept, "search_mode": mode})
