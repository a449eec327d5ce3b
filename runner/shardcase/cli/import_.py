"""`shardcase import`: Python tests to case files."""

import os
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import click

from shardcase.cli import Status
from shardcase.cli.counts import count_up_to
from shardcase.cli.guard import Kind, Output, check_outputs
from shardcase.cli.shared_options import parse_seconds, parse_size, python_option
from shardcase.convert.importer.destination import save, sources
from shardcase.convert.importer.importing import ImportedFile, import_file
from shardcase.files import is_file
from shardcase.report.escape import safe
from shardcase.report.terminal import echo
from shardcase.report.wording import shorten
from shardcase.run import Options, Session
from shardcase.run.options import DEFAULT_MEMORY_LIMIT, DEFAULT_TIMEOUT
from shardcase.words import counted

_LONGEST_REASON = 400


@click.command("import", short_help="Turn Python tests into case files. This runs them.")
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(True, path_type=Path)
)
@click.option(
    "--out",
    required=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the case files.",
)
@click.option("--force", is_flag=True, help="Overwrite case files that exist.")
@click.option("-k", "keyword", default="", metavar="EXPR", help="Select tests, as pytest's -k.")
@click.option(
    "-j",
    "--jobs",
    type=count_up_to(4096),
    metavar="N",
    help="Files at a time.  [default: the cores]",
)
@click.option(
    "--timeout",
    type=parse_seconds,
    default=DEFAULT_TIMEOUT,
    metavar="SECONDS",
    help=f"For each test, and for a file's import.  [default: {DEFAULT_TIMEOUT:g}]",
)
@click.option(
    "--memory-limit", type=parse_size, metavar="SIZE", help="For each test, and each worker."
)
@python_option
def command(
    paths: tuple[Path, ...],
    out: Path,
    force: bool,
    keyword: str,
    jobs: int | None,
    timeout: float,
    memory_limit: int | None,
    python: str | None,
) -> None:
    """Turn Python parallel tests into case files.

    This command RUNS each file, with its conftest.py, as pytest would. Import only code that you
    trust. A PATH is a test file, or a folder of them.

    Each test runs on the virtual devices, and the net that it compiles is written as a case whose
    expectations are the measured plan. The case is kept only if it compiles to the same graph as
    the test. Every test that is not converted is listed with the reason, and so is every
    assertion that the case does not check.

    Exit status: 0 every test that ran is converted; 1 one is not; 2 no test found.
    """
    tally: Counter[str] = Counter()
    unreadable: list[OSError] = []
    files = sources(paths, unreadable.append)
    for error in unreadable:
        _show_broken(error.filename, f"the folder can't be read: {error.strerror}", tally)
    _check(files, out)
    limit = memory_limit or DEFAULT_MEMORY_LIMIT
    options = Options(jobs=jobs, timeout=timeout, memory_limit=limit, cache=None, python=python)
    with Session(options) as session:
        try:
            for found in session.map(lambda f: import_file(session, f, files[f], keyword), files):
                if force:
                    replaced = filter(is_file, (out / file for file in found.texts))
                    check_outputs((Output("--out", file, Kind.CASE) for file in replaced), files)
                _show(save(found, out, force), out, tally)
        finally:
            echo(_summary(tally))
    if not (tally["tests"] or tally["broken"] or tally["skipped"]):
        raise click.UsageError("no test found.")
    complete = tally["converted"] == tally["tests"] and not tally["broken"]
    click.get_current_context().exit(Status.GOOD if complete else Status.NOT_GOOD)


def _check(files: Collection[Path], out: Path) -> None:
    for file in files:
        if file.suffix != ".py":
            raise click.UsageError(f"{safe(str(file))} is no Python file.")
    if not files:
        raise click.UsageError("no test file found: their names are test_*.py or *_test.py.")
    nearest = next(folder for folder in (out, *out.absolute().parents) if os.path.lexists(folder))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        folder = safe(str(_short(nearest)))
        raise click.UsageError(f"can't write into {folder}. Choose another --out.")


def _show_broken(source: object, reason: str, tally: Counter[str]) -> None:
    tally["broken"] += 1
    echo(safe(f"NOT CONVERTED {source}"))
    echo(f"  {safe(reason)}")


def _show(imported: ImportedFile, out: Path, tally: Counter[str]) -> None:
    if imported.problem:
        _show_broken(imported.source, f"it can't be loaded: {imported.problem}", tally)
    tally["files"] += len(imported.texts)
    for test in imported.tests:
        name = f"{imported.source}::{test.name}".removesuffix("::")
        tally["skipped" if test.outcome == "skipped" else "tests"] += 1
        if test.reason:
            echo(safe(f"NOT CONVERTED {name}"))
            echo(f"  {safe(shorten(test.reason, _LONGEST_REASON))}")
            continue
        dropped = {(check.file, check.line): check for check in test.dropped}
        tally.update(converted=1, dropped=len(dropped))
        ids = (f"{out / file}::{case}".removesuffix("::") for file, case in test.cases)
        echo(safe(f"CONVERTED {name} -> {', '.join(ids)}"))
        for check in dropped.values():
            place = f"{_short(Path(check.file))}:{check.line}"
            echo(f"  not carried over: {safe(place)}  {safe(check.text)}")
            if check.obstacle:
                echo(f"    {check.obstacle}")


def _short(file: Path) -> Path:
    return file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file


def _summary(tally: Counter[str]) -> str:
    parts = [
        f"{tally['converted']} of {counted(tally['tests'], 'test')} converted, "
        f"into {counted(tally['files'], 'file')}",
        tally["skipped"] and f"{tally['skipped']} skipped",
        tally["broken"] and f"{counted(tally['broken'], 'file')} could not be loaded",
        tally["dropped"] and f"{counted(tally['dropped'], 'assertion')} not carried over",
    ]
    return "\n" + "; ".join(part for part in parts if part)
