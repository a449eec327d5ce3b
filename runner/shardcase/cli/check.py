import os
import sys

import click

from shardcase import case as cases
from shardcase.case import Case, InvalidCase, Problem
from shardcase.case.expected import unexpected
from shardcase.cli import Status
from shardcase.cli.script_options import named_code, no_case_found, script_options


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--allow-import", is_flag=True, help="Accept cases that run code. None is run.")
@script_options
@click.option("--strict", is_flag=True, help="Turn warnings into failures.")
def command(paths: tuple[str, ...], allow_import: bool, strict: bool) -> None:
    """Find the mistakes in case files, without MindSpore.

    It does not check operators, their attributes, or what the compiler accepts: `run` does.
    """
    valid = invalid = 0
    shown: set[Problem] = set()
    warnings: set[Problem] = set()
    for case in cases.load(paths, allow_import=allow_import, named=named_code(paths)):
        if isinstance(case, InvalidCase):
            invalid += 1
            problems = case.problems
        else:
            valid += 1
            problems = unexpected(case.warnings, case.expect.warnings.values())
            warnings.update(problems)
        # The cases of one file share most of their mistakes.
        if new := tuple(problem for problem in problems if problem not in shown):
            shown.update(new)
            _show(case, new)
    # A pre-commit hook may name a file that only holds cells and vars.
    if not valid + invalid and not any(map(os.path.isfile, paths)):
        raise no_case_found()
    noun = "warning" if len(warnings) == 1 else "warnings"
    counts = [(valid, "valid"), (invalid, "invalid"), (len(warnings), noun)]
    summary = ", ".join(f"{number} {word}" for number, word in counts if number)
    click.echo("\n" * bool(shown) + (summary or "no cases, only cells and vars: no mistakes"))
    raise SystemExit(Status.NOT_GOOD if invalid or (strict and warnings) else Status.GOOD)


def _show(case: Case | InvalidCase, problems: tuple[Problem, ...]) -> None:
    # Imported here, since valid files need none of it and start-up is most of their time.
    from shardcase.report import github
    from shardcase.report.contents import entry_of
    from shardcase.report.terminal import echo, style_of, write_line
    from shardcase.report.wording import problem_text
    from shardcase.verdict.result import Outcome, Result

    style = style_of(sys.stdout)
    if isinstance(case, InvalidCase):
        result = Result(case, Outcome.INVALID, problems)
        word = style.paint("INVALID", "red")
    else:
        result = Result(case, Outcome.PASSED, warnings=problems)
        word = style.paint("VALID", "yellow")
    texts = [problem_text(problem, style, warning=result.outcome.good) for problem in problems]
    echo("\n".join([f"{word} {style.paint(case.id)}", *texts]), painted=True)
    if github.on_github():
        for annotation in github.annotations(entry_of(result, with_net=False)):
            write_line(sys.stdout, annotation)
