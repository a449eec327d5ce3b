import sys
from pathlib import Path

import click

from shardcase.cli import Status

_FILE = click.Path(path_type=Path, readable=False)


@click.command("diff")
@click.argument("old", type=_FILE)
@click.argument("new", type=_FILE)
@click.option("--outcomes", is_flag=True, help="Compare only the outcomes, not the plans.")
@click.option("--exit-zero", is_flag=True, help="Exit with 0 even if the reports differ.")
def command(old: Path, new: Path, outcomes: bool, exit_zero: bool) -> None:
    """Show the outcomes and plans that differ in two JSON reports.

    OLD and NEW come from `shardcase run --json`, such as on two MindSpore versions.

    Exit status: 0 no difference; 1 they differ; 2 a report can't be read.
    """
    from shardcase.report.changes import change_text, changes, changes_summary
    from shardcase.report.escape import safe
    from shardcase.report.reading import read_report
    from shardcase.report.terminal import echo, style_of

    before, after = read_report(old), read_report(new)
    for mark, path, run in (("---", old, before.run), ("+++", new, after.run)):
        note = ", interrupted" if run.interrupted else ""
        echo(safe(f"{mark} {path} (MindSpore {run.mindspore or 'unknown'}{note})"))
    found = changes(before, after, plans=not outcomes)
    style = style_of(sys.stdout)
    for change in found:
        echo(change_text(change, style), painted=True)
    echo(f"\n{changes_summary(found, after)}")
    raise SystemExit(Status.NOT_GOOD if found and not exit_zero else Status.GOOD)
