"""Checks output paths, so that no output replaces an input or another file that the user needs."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import click

from shardcase.case.case import Case
from shardcase.files import is_file, is_stream, write_atomically
from shardcase.report.contents import ReportError
from shardcase.report.escape import safe
from shardcase.report.json_report import report_head

# Every case file, and every included file, has one of these keys, in YAML or in JSON.
_KEY_OF_A_CASE = re.compile(
    r"""(?m)(?:^|[{,])[ \t]*["']?"""
    r"""(?:layers|calls|cells|vars|include|script|mindformers)["']?[ \t]*:"""
)
# Reports quote case files, so they have those keys too: JUnit, HTML, and JSON that was cut short.
_START_OF_A_REPORT = re.compile(r'<[?!]|<testsuite|\{"format": \d+, "(shardcase|mindspore)"')


class Kind(Enum):
    """What a file holds. An output may replace a file of its own kind, or an `OTHER` one."""

    CASE = "a case file"
    PYTHON = "a Python file"
    REPORT = "the JSON report of a run"
    OTHER = "any other file"


@dataclass(frozen=True)
class Output:
    option: str
    path: Path | None
    kind: Kind = Kind.OTHER
    force: bool | None = None
    """Whether --force was given, for an option that replaces no file without it."""


def report_outputs(json: Path | None, junit: Path | None, html: Path | None) -> list[Output]:
    return [Output("--json", json, Kind.REPORT), Output("--junit", junit), Output("--html", html)]


def check_outputs(outputs: Iterable[Output], inputs: Iterable[str | Path]) -> None:
    """Call this before the work begins. `inputs` is only read if an output exists already."""
    files = [(output, output.path) for output in outputs if output.path]
    files = [(output, path) for output, path in files if not is_stream(path)]
    read = set(map(identity, inputs)) if any(is_file(path) for _, path in files) else set()
    taken: dict[object, Output] = {}
    for output, path in files:
        first = taken.setdefault(identity(path), output)
        if first is not output:
            reason = f"{first.option} goes to {path} already. Give each its own file."
        else:
            reason = _why_not_safe(output, path, identity(path) in read) or _why_not_writable(path)
        if reason:
            raise click.BadParameter(safe(reason), param_hint=output.option)


def may_be_read_by_code(path: Path | None) -> bool:
    """Whether there is a file at an output's path, and it is no earlier report."""
    if path is None or not is_file(path):
        return False
    with suppress(OSError), path.open(errors="replace") as file:
        return not _START_OF_A_REPORT.match(file.read(100))
    return False


def identity(path: str | Path) -> object:
    """A value that is equal for all names of one file, also for its symbolic and hard links."""
    try:
        status = Path(path).stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def inputs_of(case: Case) -> Iterator[str | Path]:
    from shardcase.case import included_files
    from shardcase.case.imports import imported_files

    yield case.file
    yield from included_files(case.file)
    yield from imported_files(case.program)
    yield from case.source.code_files


def save(path: Path, text: str) -> None:
    try:
        write_atomically(path, text)
    except OSError as error:
        raise ReportError(safe(f"can't write {path}: {error.strerror}.")) from None


def _why_not_safe(output: Output, path: Path, is_input: bool) -> str:
    """What writing there would destroy. It is empty if writing is safe."""
    kind = _kind_of(path)
    advice = f"Give {output.option} another file."
    if output.force is False:
        advice += " Add --force only to replace an earlier result."
    if not is_file(path):
        misnamed = kind is Kind.CASE and output.kind is not Kind.CASE
        return f"{path} is the name of a case file. {advice}" if misnamed else ""
    if kind not in (output.kind, Kind.OTHER):
        return f"{path} is {kind.value}, and would be lost. {advice}"
    if is_input:
        return f"{path} is an input of this command, and would be lost. {advice}"
    return f"{path} exists. Add --force to replace it." if output.force is False else ""


def _kind_of(path: Path) -> Kind:
    from shardcase.case.file_names import SUFFIXES
    from shardcase.case.findings import Unreadable
    from shardcase.case.yaml.decoding import read_text

    suffixes = {Path(name).suffix.lower() for name in (path, os.path.realpath(path))}
    if not suffixes.isdisjoint(SUFFIXES):
        return Kind.CASE
    if ".py" in suffixes:
        return Kind.PYTHON
    if (head := report_head(path)) is not None:
        return Kind.REPORT if "cases" in head else Kind.OTHER  # a sweep's has no `cases`
    with suppress(Unreadable):
        text = read_text(str(path)).content
        if not _START_OF_A_REPORT.match(text) and _KEY_OF_A_CASE.search(text):
            return Kind.CASE
    return Kind.OTHER


def _why_not_writable(path: Path) -> str:
    """Why the file can't be written. It is empty if no reason is known before trying."""
    try:
        with suppress(FileNotFoundError):
            path.stat()
        tempfile.TemporaryFile(dir=Path(os.path.realpath(path)).parent).close()
    except OSError as error:
        missing = not os.path.isdir(path.parent)  # noqa: PTH112 - Path.is_dir can raise
        reason = f"there is no folder {path.parent}" if missing else error.strerror
        return f"can't write {path}: {reason}."
    return ""
