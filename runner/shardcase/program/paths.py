"""The layers of a program, by the paths that plans use."""

from collections.abc import Iterator

from shardcase.program.model import Cell, Layer, Program


def layers_by_path(program: Program) -> dict[str, Layer]:
    """Every copy of every layer, those inside cells too."""

    def walk(cell: Cell, prefix: str) -> Iterator[tuple[str, Layer]]:
        for name, layer in cell.layers.items():
            copies = [f".{copy}" for copy in range(layer.repeat)] if layer.repeat else [""]
            for path in (prefix + name + copy for copy in copies):
                yield path, layer
                if layer.kind == "cell":
                    yield from walk(program.cells[layer.target], f"{path}.")

    return dict(walk(program.main, ""))


def cell_of(program: Program, layer: Layer) -> Cell:
    """The cell in which that very layer is written."""
    cells = (program.main, *program.cells.values())
    return next(cell for cell in cells if any(each is layer for each in cell.layers.values()))
