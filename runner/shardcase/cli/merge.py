"""`shardcase merge`"""

from pathlib import Path

import click

from shardcase.cli import Status
from shardcase.cli.options import OutputPath

_FILE = OutputPath()


@click.command("merge")
@click.argument("reports", nargs=-1, required=True, type=click.Path(readable=False, path_type=Path))
@click.option("--json", "json_", type=_FILE, metavar="FILE", help="Write the joined JSON report.")
@click.option("--junit", type=_FILE, metavar="FILE", help="Write JUnit XML.")
@click.option("--html", type=_FILE, metavar="FILE", help="Write one self-contained page.")
def command(
    reports: tuple[Path, ...], json_: Path | None, junit: Path | None, html: Path | None
) -> None:
    """Join the JSON reports of a run's partitions.

    REPORTS are files, or folders that hold .json files. No case file is needed. With one
    report, it converts that to JUnit or HTML.

    Exit status: 0 all cases are good; 1 a case is not; 2 a partition is missing, doubled,
    interrupted or from another run, and nothing was written.
    """
    from shardcase.report.merge import merge
    from shardcase.report.model import ReportError
    from shardcase.report.reading import read_report
    from shardcase.report.reporter import Reporter
    from shardcase.report.terminal import echo

    try:
        # The partitions' own jobs have annotated the case files.
        reporter = Reporter(json=json_, junit=junit, html=html, quiet=True, annotate=False)
        files = [file for path in reports for file in _files(path, json_)]
        whole = merge([(str(file), read_report(file)) for file in files])
        for entry in whole.cases:
            reporter.add_entry(entry, whole.sources.get(entry.file))
        reporter.finish(whole.run)
    except ReportError as error:
        echo(f"Error: {error}", err=True)
        raise SystemExit(Status.USAGE) from None
    complete = whole.run.selected == len(whole.cases)
    raise SystemExit(Status.GOOD if reporter.good and complete else Status.NOT_GOOD)


def _files(path: Path, output: Path | None) -> list[Path]:
    from shardcase.report.escape import safe
    from shardcase.report.model import ReportError

    if not path.is_dir():
        return [path]
    own = output.resolve() if output else None
    if files := sorted(file for file in path.rglob("*.json") if file.resolve() != own):
        return files
    raise ReportError(safe(f"the folder {path} holds no .json report."))
