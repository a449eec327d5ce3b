"""`shardcase compare`: which of several layouts fit, and which is the fastest."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import get_args

import click

from shardcase.api import Case, Options, Partition, Session, UnsupportedError
from shardcase.case import load, select
from shardcase.cli import Status
from shardcase.cli.guard import Output, check_outputs, inputs_of, save
from shardcase.cli.progress import showing_progress
from shardcase.cli.script_options import named_code, no_case_found, script_options
from shardcase.cli.shared_options import (
    OUTPUT_FILE,
    allow_import_option,
    selection_options,
    session_options,
)
from shardcase.compare.contest import Contest, InFull
from shardcase.compare.ranking_json import ranking_as_json
from shardcase.compare.ranking_text import ranking_as_text
from shardcase.compare.row import Standing
from shardcase.report.terminal import echo, is_terminal, style_of

_SECONDS_BEFORE_PROGRESS = 5


@click.command("compare")
@selection_options
@click.option(
    "--in-full",
    type=click.Choice(get_args(InFull)),
    default="winner",
    show_default=True,
    help="Which deep models to compile in full. The others are extrapolated from a few layers.",
)
@allow_import_option
@script_options
@click.option("--json", type=OUTPUT_FILE, metavar="FILE", help="Write the ranking as JSON.")
@session_options
def command(
    paths: tuple[str, ...],
    keyword: str | None,
    tags: tuple[str, ...],
    partition: Partition | None,
    in_full: InFull,
    allow_import: bool,
    json: Path | None,
    options: Options,
) -> None:
    """Rank cases: those that fit into the device's memory first, by estimated step time.

    A PATH is a case file, a folder of them, or a case id. It may also be a script or a MindFormers
    config. The exit status is 0 if one case fits.
    """
    loaded = select(load(paths, allow_import=allow_import, named=named_code(paths)), keyword, tags)
    cases = [case for case in loaded if partition is None or partition.holds(case.id)]
    if not cases:
        raise no_case_found(selecting=True)
    inputs = (inputs_of(case) if isinstance(case, Case) else [case.file] for case in cases)
    check_outputs([Output("--json", json)], (file for files in inputs for file in files))
    ending: BaseException | None = None
    with Session(options) as session:
        contest = Contest(session, cases, in_full)
        try:
            with showing_progress(session):
                contest.run(_progress())
        except (KeyboardInterrupt, UnsupportedError) as error:
            ending = error
    rows = contest.rows
    if rows:
        echo(ranking_as_text(rows, style_of(sys.stdout), not ending), painted=True)
    if json:
        save(json, ranking_as_json(rows, session.mindspore, interrupted=bool(ending)))
    if ending:
        raise ending
    raise SystemExit(Status.GOOD if rows[0].standing is Standing.FITS else Status.NOT_GOOD)


def _progress() -> Callable[[str], None]:
    started = time.monotonic()

    def tell(text: str) -> None:
        if time.monotonic() - started > _SECONDS_BEFORE_PROGRESS:
            if is_terminal(sys.stderr):
                sys.stderr.write("\r\x1b[K")  # the workers' status may stand on this line
            echo(text, err=True)

    return tell
