import sys
from pathlib import Path
from typing import NoReturn

import click

from shardcase.api import Options, Session
from shardcase.case.case import Case
from shardcase.cli import Status
from shardcase.cli.guard import Kind, Output, check_outputs, inputs_of, save
from shardcase.cli.one_case import load_net
from shardcase.cli.shared_options import OUTPUT_FILE, allow_import_option, session_options
from shardcase.report.escape import safe
from shardcase.report.terminal import echo, style_of, write_line
from shardcase.report.wording import result_text
from shardcase.verdict.result import Outcome, Result


@click.command("export")
@click.argument("case_id", metavar="CASE")
@click.option(
    "-o", "--out", type=OUTPUT_FILE, metavar="FILE", help="Write it here.  [default: print it]"
)
@click.option("--force", is_flag=True, help="Let --out replace a file.")
@click.option(
    "--standalone",
    is_flag=True,
    help="Put the virtual devices into the script, so that it needs only MindSpore everywhere.",
)
@allow_import_option
@session_options
def command(
    case_id: str,
    out: Path | None,
    force: bool,
    standalone: bool,
    allow_import: bool,
    options: Options,
) -> None:
    """Write one case as a short Python script, for a bug report.

    The script needs MindSpore alone where Ascend is present, and uses the virtual devices
    elsewhere. The case is run once, so that the script can say what happened.

    Exit status: 0 the script was written, whether or not the case passes; 1 the case is invalid.
    """
    from shardcase.convert.export import ExportError, export

    case = load_net(case_id, "export", allow_import=allow_import)
    if not isinstance(case, Case):
        _fail(Result(case, Outcome.INVALID, case.problems))
    check_outputs([Output("--out", out, Kind.PYTHON, force)], inputs_of(case))
    try:
        with Session(options) as session:
            script = export(session, case, standalone=standalone)
    except ExportError as error:
        echo(safe(f"Error: can't export {case.id}: {error}"), err=True)
        raise SystemExit(Status.NOT_GOOD) from None
    if isinstance(script, Result):
        _fail(script)
    if out is None:
        write_line(sys.stdout, script.removesuffix("\n"))
        return
    save(out, script)
    echo(safe(f"Wrote {out}."))


def _fail(result: Result) -> NoReturn:
    echo(result_text(result, style_of(sys.stderr)), err=True, painted=True)
    raise SystemExit(Status.NOT_GOOD)
