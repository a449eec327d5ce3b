import click

from shardcase import case as cases
from shardcase.cli import Status
from shardcase.cli.script_options import named_code, no_case_found, script_options
from shardcase.cli.shared_options import selection_options
from shardcase.report.escape import safe
from shardcase.report.terminal import echo
from shardcase.report.wording import problem_text
from shardcase.run.partition import Partition


@click.command()
@selection_options
@script_options
@click.option("--allow-import", is_flag=True, hidden=True, expose_value=False)
def command(
    paths: tuple[str, ...], keyword: str | None, tags: tuple[str, ...], partition: Partition | None
) -> None:
    """Print the id of each case that `run` would run, one a line.

    Invalid cases are listed too. Their mistakes go to standard error, and the exit status is 1.
    """
    try:
        loaded = cases.load(paths, allow_import=True, named=named_code(paths))
        selected = cases.select(loaded, keyword, tags)
    except cases.BadKeyword as error:
        raise click.UsageError(safe(str(error))) from None
    found = False
    shown: set[cases.Problem] = set()
    for case in selected:
        found = True
        if partition is None or partition.holds(case.id):
            echo(safe(case.id))
            for problem in case.problems if isinstance(case, cases.InvalidCase) else ():
                if problem not in shown:
                    shown.add(problem)
                    echo(problem_text(problem), err=True)
    if not found:
        raise no_case_found(selecting=True)
    raise SystemExit(Status.NOT_GOOD if shown else Status.GOOD)
