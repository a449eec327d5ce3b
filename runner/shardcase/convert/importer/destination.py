"""Which test files to import, and where their case files go."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from shardcase.convert.importer.importing import ImportedFile
from shardcase.files import files_under, write_atomically


def sources(paths: Sequence[Path], on_error: Callable[[OSError], None]) -> dict[Path, PurePath]:
    """Maps each test file to its case files' stem: `net/test_mlp.py` gives `net/mlp`."""
    found: dict[Path, PurePath] = {}
    seen: set[Path] = set()
    taken: set[str] = set()
    for path in paths:
        for file in _test_files(path, on_error) if path.is_dir() else [path]:
            if file.resolve() in seen:
                continue
            seen.add(file.resolve())
            folder = file.parent.relative_to(path) if path.is_dir() else PurePath()
            name = file.stem.removeprefix("test_").removesuffix("_test") or file.stem
            while str(folder / name).casefold() in taken:
                name += "_"
            taken.add(str(folder / name).casefold())
            found[file] = folder / name
    return found


def save(imported: ImportedFile, out: Path, overwrite: bool) -> ImportedFile:
    """Writes the case files. If one is not written, its tests count as not converted."""
    reasons = {file: _write(out / file, text, overwrite) for file, text in imported.texts.items()}
    tests = []
    for test in imported.tests:
        reason = next((reasons[file] for file, _ in test.cases if reasons[file]), None)
        tests.append(replace(test, reason=reason, cases=(), dropped=()) if reason else test)
    texts = {file: text for file, text in imported.texts.items() if not reasons[file]}
    return replace(imported, tests=tuple(tests), texts=texts)


def _write(file: Path, text: str, overwrite: bool) -> str | None:
    """Returns the reason if the file was not written."""
    try:
        if file.is_file() and file.read_bytes() == text.encode():
            return None
        if os.path.lexists(file) and not overwrite:
            return f"{file} exists, and is left as it is. --force overwrites it"
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, text)
    except OSError as error:
        return f"can't write {file}: {error.strerror}"
    return None


def _test_files(folder: Path, on_error: Callable[[OSError], None]) -> Iterator[Path]:
    """The files that pytest would collect by default."""
    for file in map(Path, files_under(folder, on_error)):
        if file.match("*_test.py") or file.match("test_*.py"):
            yield file
