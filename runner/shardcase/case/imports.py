"""The Python files that a case's `import` layers load, found without running any of them."""

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path

from shardcase.files import is_file
from shardcase.program.model import Program
from shardcase.program.paths import written_layers


def imported_files(program: Program) -> set[Path]:
    """The modules that the layers name, and the user's own modules that those import."""
    roots = [Path(folder) for folder in program.import_paths]
    waiting = [
        file
        for layer in written_layers(program)
        if layer.kind == "import"
        for file in _files_of(layer.target.partition(":")[0], roots)
    ]
    found: set[Path] = set()
    while waiting:
        if (file := waiting.pop()) not in found:
            found.add(file)
            waiting += _imported_by(file, roots)
    return found


def _imported_by(file: Path, roots: list[Path]) -> Iterator[Path]:
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):  # the run reports it
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _files_of(alias.name, roots)
        elif isinstance(node, ast.ImportFrom):
            folders = file.parents[node.level - 1 : node.level] if node.level else roots
            for alias in node.names:
                yield from _files_of(f"{node.module or ''}.{alias.name}", folders)


def _files_of(module: str, folders: Iterable[Path]) -> Iterator[Path]:
    """A module's own file, and those of the packages around it."""
    for folder in folders:
        for name in filter(None, module.split(".")):
            yield from filter(is_file, (folder / f"{name}.py", folder / name / "__init__.py"))
            folder = folder / name
