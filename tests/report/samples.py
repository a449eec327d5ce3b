"""Entries and reports for the tests of the reporters, which only read results."""

import re
from dataclasses import replace

from click.testing import CliRunner

from shardcase.cli import commands
from shardcase.problem import Place, Problem
from shardcase.report.contents import Entry, Report, Run
from shardcase.report.json_report import json_text
from shardcase.report.reporter import Reporter
from shardcase.verdict.result import Outcome

HOSTILE = (
    "a\x00\x1b[2J\x9b\x07\r::error::one\n  ::add-mask::two\u2028::stop-commands::three"
    "\n\u200b::warning::four ##[error]five %0A::notice::six"
    " ]]> </script><img src=x> ``` \ud800\uffff"
)


def entry(id="cases/a.yaml", outcome="passed", **fields):
    return Entry(id, fields.pop("file", id.partition("::")[0]), Outcome(outcome), **fields)


def hostile_entry():
    problem = Problem(HOSTILE, Place(HOSTILE, 1, 9, HOSTILE), HOSTILE, (HOSTILE, "::error::seven"))
    return entry(
        HOSTILE,
        "failed",
        file=HOSTILE,
        problems=(problem, Problem("::error::eight"), Problem("x", Place("::error::nine", 1, 1))),
        warnings=(problem,),
        reason=HOSTILE,
        description=HOSTILE,
        tags=(HOSTILE,),
        log=(HOSTILE,),
    )


def write_report(path, entries, **run):
    report = Report(Run(**{"mindspore": "2.10.0", **run}), entries)
    path.write_text(json_text(report))
    return path


def shardcase(*arguments):
    return CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)


def flowing(text):
    return " ".join(text.split())


def save_reports(results, folder):
    """Writes `run.json` and `run.html` of the results, which are given by their new ids."""
    reporter = Reporter(json=folder / "run.json", html=folder / "run.html", annotate=False)
    for name, result in results.items():
        moved = [replace(x, place=replace(x.place, file=name)) for x in result.problems if x.place]
        case = replace(result.case, id=name, file=name)
        reporter.add(replace(result, case=case, problems=tuple(moved)))
    reporter.finish(Run("2.10.0"))
    return folder


def workflow_commands(output):
    """The lines that GitHub's runner would obey."""
    lines = re.split("[\r\n\x85\u2028\u2029]", output)
    return [x for x in lines if x.replace("\u200b", "").lstrip().startswith("::") or "##[" in x]
