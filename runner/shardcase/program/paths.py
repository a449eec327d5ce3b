"""Paths name what is inside a net: `up`, `block.w1`, or `blocks.3.w1` under `repeat`."""

import re
from collections.abc import Container, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from shardcase.program.model import Cell, Layer, Program

_COPIES = re.compile(r"\{([-0-9,.]+)\}")
_COPY_NUMBER = re.compile(r"(?<=\.)(?:[0-9]+|\{[-0-9,.]+\})(?=\.|$)")


class LayerCopy(NamedTuple):
    """One use of a written layer. `repeat` and cells give a layer many of them."""

    path: str
    layer: Layer
    cell: Cell
    """The cell in which the layer is written."""
    name: str
    """The layer's key in that cell."""


def layer_copies(program: Program) -> Iterator[LayerCopy]:
    """Every copy of every layer in the order of evaluation, a `cell` layer before its content."""

    def walk(cell: Cell, prefix: str) -> Iterator[LayerCopy]:
        for name, layer in cell.layers.items():
            for path in copy_paths(prefix + name, layer.repeat):
                yield LayerCopy(path, layer, cell, name)
                if layer.kind == "cell":
                    yield from walk(program.cells[layer.target], f"{path}.")

    return walk(program.main, "")


def layers_by_path(program: Program) -> dict[str, Layer]:
    return {copy.path: copy.layer for copy in layer_copies(program)}


def all_cells(program: Program) -> tuple[Cell, ...]:
    """The main cell, then the others."""
    return (program.main, *program.cells.values())


def written_layers(program: Program) -> Iterator[Layer]:
    """The layers of all cells, each once, however often it is repeated or its cell is used."""
    return (layer for cell in all_cells(program) for layer in cell.layers.values())


def cell_of(program: Program, layer: Layer) -> Cell:
    """The cell in which this layer is written. An equal layer in another cell does not count."""
    cells = all_cells(program)
    return next(cell for cell in cells if any(each is layer for each in cell.layers.values()))


def copy_path(path: str, repeat: int | None, copy: int) -> str:
    """The path of one copy of a layer. Copy -1 is the last one, which gives the layer's output."""
    return f"{path}.{copy % repeat}" if repeat else path


def copy_paths(path: str, repeat: int | None) -> Iterator[str]:
    return (copy_path(path, repeat, copy) for copy in range(repeat or 1))


def for_every_copy(path: str) -> str:
    """The wildcard for all copies: `blocks.*.w1` for `blocks.3.w1` and for `blocks.{0-7}.w1`."""
    return _COPY_NUMBER.sub("*", path)


def prefixes(path: str) -> Iterator[str]:
    """The path and the paths around it, longest first: `a.b.c`, `a.b`, `a`."""
    while path:
        yield path
        path = path.rpartition(".")[0]


def longest_prefix(path: str, known: Container[str]) -> str | None:
    """The innermost of the `known` paths that is this path or lies around it."""
    return next((prefix for prefix in prefixes(path) if prefix in known), None)


def is_wildcard(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern or "[" in pattern or "{" in pattern


def matches(pattern: str, path: str) -> bool:
    """Wildcards work as in a shell, but `*` also crosses dots. Any name matches itself.

    Copies may be written as `explain` prints them: `{0-3,8}`, or `{0,2,..,14}`.
    """
    if pattern == path or not is_wildcard(pattern):
        return pattern == path
    if copies := "{" in pattern and _COPIES.search(pattern):
        before, after = pattern[: copies.start()], pattern[copies.end() :]
        numbers = {part for part in path.split(".") if re.fullmatch("[0-9]{1,9}", part)}
        chosen = (number for number in numbers if _is_among(int(number), copies[1]))
        return any(matches(before + number + after, path) for number in chosen)
    return fnmatchcase(path, pattern)


def _is_among(number: int, copies: str) -> bool:
    if spaced := re.fullmatch(r"([0-9]{1,9}),([0-9]{1,9}),\.\.,([0-9]{1,9})", copies):
        first, second, last = map(int, spaced.groups())
        return second > first and number in range(first, last + 1, second - first)
    runs = [re.fullmatch("([0-9]{1,9})(?:-([0-9]{1,9}))?", run) for run in copies.split(",")]
    return all(runs) and any(run and int(run[1]) <= number <= int(run[2] or run[1]) for run in runs)


def lies_in(pattern: str, path: str) -> bool:
    """Whether the pattern names the path, or a layer around it."""
    return matches(pattern, path) or matches(f"{pattern}.*", path)


def may_lie_inside(pattern: str, path: str) -> bool:
    """Whether the pattern could match something inside the layer at `path`."""
    heads = (pattern[: end + 1] for end, letter in enumerate(pattern) if letter in ".*?")
    return any(matches(head, f"{path}.") for head in heads)
