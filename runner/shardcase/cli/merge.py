import os
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NoReturn

import click

from shardcase.cli import Status
from shardcase.cli.guard import check_outputs, identity, report_outputs
from shardcase.cli.shared_options import report_options
from shardcase.report.contents import Report, ReportError
from shardcase.report.escape import safe
from shardcase.report.json_report import report_head

_Read = Callable[[Path], Report]


@click.command("merge")
@click.argument("reports", nargs=-1, required=True, type=click.Path(readable=False, path_type=Path))
@report_options
def command(
    reports: tuple[Path, ...], json: Path | None, junit: Path | None, html: Path | None
) -> None:
    """Join the JSON reports of a run's partitions.

    REPORTS are files, or folders that hold .json files. No case file is needed. With one
    report, it converts that to JUnit or HTML.

    Exit status: 0 all cases are good; 1 a case is not; 2 a partition is missing, doubled,
    interrupted or from another run, and nothing was written.
    """
    from shardcase.report.joining import merge
    from shardcase.report.reading import read_report
    from shardcase.report.reporter import Reporter

    read = cache(read_report)
    files = [file for path in reports for file in _files(path, json)]
    files = _without_earlier_result(files, json, read)
    check_outputs(report_outputs(json, junit, html), files)
    whole = merge([(str(file), read(file)) for file in files])
    depth = 1 + max(map(_merge_depth, files))
    if json and _is_meant_as_input(json, whole, depth, len(files), read):
        message = (
            f"{json} is a report like those to be merged, and would be lost. Name the "
            "joined report first, as in `--json all.json`, or delete that file."
        )
        raise click.BadParameter(safe(message), param_hint="--json")
    # The partitions' own jobs have annotated the case files.
    reporter = Reporter(json=json, junit=junit, html=html, quiet=True, annotate=False)
    for entry in whole.cases:
        reporter.add_entry(entry, whole.sources.get(entry.file))
    reporter.finish(replace(whole.run, merge_depth=depth))
    complete = whole.run.selected == len(whole.cases)
    raise SystemExit(Status.GOOD if reporter.good and complete else Status.NOT_GOOD)


def _files(path: Path, output: Path | None) -> list[Path]:
    def refuse(error: OSError) -> NoReturn:  # without its reports, a failed run could look good
        raise ReportError(safe(f"can't read the folder {error.filename}: {error.strerror}."))

    if not os.path.isdir(path):  # noqa: PTH112 - Path.is_dir can raise
        return [path]
    own = output and identity(output)
    found = (
        Path(folder, name) for folder, _, names in os.walk(path, onerror=refuse) for name in names
    )
    if files := sorted(f for f in found if f.name.endswith(".json") and identity(f) != own):
        return files
    raise ReportError(safe(f"the folder {path} holds no .json report."))


def _without_earlier_result(files: list[Path], output: Path | None, read: _Read) -> list[Path]:
    """In a repeated `merge parts/*.json --json parts/all.json`, the shell also finds the output."""
    others = [file for file in files if output and identity(file) != identity(output)]
    if not output or not 1 < len(others) < len(files):
        return files
    if _merge_depth(output) <= max(map(_merge_depth, others)):
        return files
    return others if _ids(*map(read, others)) == _ids(read(output)) else files


def _ids(*reports: Report) -> set[str]:
    return {case.id for report in reports for case in report.cases}


def _merge_depth(report: Path) -> int:
    depth = (report_head(report) or {}).get("merge_depth")
    return depth if isinstance(depth, int) else 0


def _is_meant_as_input(output: Path, whole: Report, depth: int, parts: int, read: _Read) -> bool:
    """Whether the output file is a report that the user meant to merge.

    In `merge --json parts/*.json` the shell makes the first report the output. An earlier
    output of this command may be replaced: it has been through more merges than its inputs.
    """
    if report_head(output) is None or _merge_depth(output) >= depth:
        return False
    try:
        old = read(output)
    except ReportError:
        return True
    # Without `merge_depth`, a joined report is known by its cases: no part has them all.
    if parts == 1:
        return list(old.cases) != list(whole.cases)
    return old.run.partition is not None or _ids(old) != _ids(whole)
