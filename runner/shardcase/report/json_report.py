"""Writing the JSON report. docs/reports.md describes the format."""

import json
from typing import Any

from shardcase import __version__
from shardcase.report.contents import Entry, Report
from shardcase.report.wording import entry_message, problem_message

FORMAT = 1

# ASCII, so that the file reads the same in every locale, whatever bytes a file name holds.
_encode = json.JSONEncoder(default=vars).encode


def json_text(report: Report) -> str:
    """One case a line, which suits `grep` and is far quicker to write than indented JSON."""
    run = report.run
    head = {
        "format": FORMAT,
        "shardcase": __version__,
        **vars(run),
        "partition": run.partition and dict(zip(("index", "count"), run.partition, strict=True)),
        "seconds": round(run.seconds, 3),
    }
    cases = ",".join(f"\n  {_encode(_case(entry))}" for entry in report.cases)
    sources = _encode(dict(sorted(report.sources.items())))
    return f'{_encode(head)[:-1]},\n "cases": [{cases}\n ],\n "sources": {sources}}}\n'


def _case(entry: Entry) -> dict[str, Any]:
    return {
        "id": entry.id,
        "file": entry.file,
        "outcome": entry.outcome.value,
        "message": entry_message(entry),
        "warnings": [problem_message(warning) for warning in entry.warnings],
        "seconds": round(entry.seconds, 3),
        "cached": entry.cached,
        "description": entry.description,
        "tags": entry.tags,
        "reason": entry.reason,
        "problems": entry.problems,
        "warning_problems": entry.warnings,
        "refusal": entry.refusal,
        "numerics": entry.numerics,
        "log": entry.log,
        "plans": entry.plans,
        "net": entry.net,
    }
