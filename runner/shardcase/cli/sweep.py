import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from shardcase.api import Options, Session, UnsupportedError
from shardcase.case.case import Case
from shardcase.cli import Status
from shardcase.cli.counts import count_up_to
from shardcase.cli.guard import Kind, Output, check_outputs, inputs_of, save
from shardcase.cli.one_case import load_net
from shardcase.cli.shared_options import OUTPUT_FILE, allow_import_option, session_options
from shardcase.report.escape import safe
from shardcase.report.terminal import echo, style_of
from shardcase.report.wording import Style, result_text
from shardcase.verdict.result import Outcome, Result

if TYPE_CHECKING:
    from shardcase.search import SweepResult

DEFAULT_BUDGET = 300
LARGEST_BUDGET = 100_000
_COLUMNS_IN_A_PIPE = 100


@click.command("sweep")
@click.argument("case_id", metavar="CASE")
@click.option(
    "--layer",
    "patterns",
    multiple=True,
    metavar="NAME",
    help="A layer to sweep, such as up or 'blocks.*.up'; repeatable.  [default: all]",
)
@click.option(
    "--budget",
    type=count_up_to(),
    default=DEFAULT_BUDGET,
    metavar="N",
    help=f"Compile at most N candidates; a larger space is searched.  [default: {DEFAULT_BUDGET}]",
)
@click.option("--numerics", is_flag=True, help="Compare each one that compiles with one device.")
@click.option("--write", type=OUTPUT_FILE, metavar="FILE", help="Save the winner as a case.")
@click.option("--force", is_flag=True, help="Let --write replace a file.")
@click.option("--json", type=OUTPUT_FILE, metavar="FILE", help="Write every trial as JSON.")
@click.option(
    "--top",
    type=count_up_to(),
    default=10,
    metavar="N",
    help="Show the best N, and the Pareto front.  [default: 10]",
)
@allow_import_option
@session_options
def command(
    case_id: str,
    patterns: tuple[str, ...],
    budget: int,
    write: Path | None,
    force: bool,
    json: Path | None,
    top: int,
    allow_import: bool,
    options: Options,
) -> None:
    """Compile other strategies for a case, and rank the legal ones.

    The ranking is by bytes sent, then by parameter bytes, for each rank. Bytes are counted, not
    timed. The case's budgets, such as max_param_bytes, limit what is legal.

    Exit status: 0 a strategy is legal and none is wrong; 1 otherwise.
    """
    from shardcase.case.rewrite.budgets import without_measured_budgets
    from shardcase.search import CannotStart, Sweep, SweepError, check_case
    from shardcase.search.sweep_json import sweep_as_json
    from shardcase.search.sweep_text import sweep_as_text

    style = style_of(sys.stdout)
    style = style if sys.stdout.isatty() else replace(style, columns=_COLUMNS_IN_A_PIPE)
    case = load_net(case_id, "sweep", allow_import=allow_import)
    if not isinstance(case, Case):
        _fail(Result(case, Outcome.INVALID, case.problems), style)
    outputs = Output("--write", write, Kind.CASE, force), Output("--json", json)
    check_outputs(outputs, inputs_of(case))
    case = without_measured_budgets(case)
    try:
        if budget > LARGEST_BUDGET:
            raise SweepError(
                f"the sweep is too large: --budget goes up to {LARGEST_BUDGET:,}; "
                "choose fewer layers with --layer"
            )
        check_case(case, patterns)
        with Session(options) as session:
            sweep = Sweep(session, case, patterns, budget)
            ending: BaseException | None = None
            try:
                with _progress(min(budget, sweep.candidates)) as advance:
                    findings = sweep.run(advance)
            except (KeyboardInterrupt, UnsupportedError) as error:
                findings, ending = sweep.result, error
            echo(sweep_as_text(findings, style, top), painted=True)
            if json:
                save(json, sweep_as_json(findings))
            if ending:
                raise ending
            saved = write is None or _write_winner(session, case, findings, write, style)
    except SweepError as error:
        echo(safe(f"Error: {case.id}: {error}"), err=True)
        raise SystemExit(Status.USAGE) from None
    except CannotStart as error:
        echo("No sweep: the case must compile with some strategy for the swept layers.")
        _fail(error.result, style)
    good = saved and findings.winner and not findings.wrong
    raise SystemExit(Status.GOOD if good else Status.NOT_GOOD)


def _write_winner(
    session: Session, case: Case, findings: "SweepResult", file: Path, style: Style
) -> bool:
    from shardcase.search.winner import winner_case

    if findings.winner is None:
        echo(safe(f"{file} was not written: no strategy is legal."))
        return False
    text, result = winner_case(session, case, findings, findings.winner, file)
    if result.outcome is not Outcome.PASSED:
        echo(f"\n{result_text(result, style)}", painted=True)
        wrong = result.numerics is not None and result.numerics.wrong
        advice = " With --numerics, wrong strategies are left out." if wrong else ""
        echo(safe(f"{file} was not written: the winner does not pass as a case.{advice}"))
        return False
    save(file, text)
    echo(safe(f"Wrote the first to {file}."))
    return True


def _fail(result: Result, style: Style) -> NoReturn:
    echo(result_text(result, style), painted=True)
    raise SystemExit(Status.NOT_GOOD)


@contextmanager
def _progress(total: int) -> Iterator[Callable[[], None]]:
    if not sys.stdout.isatty():
        yield lambda: None
        return
    from rich import progress

    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
    with progress.Progress(*columns, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("", total=total)
        yield lambda: bar.advance(task)
