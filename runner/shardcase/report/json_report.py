"""Writing the JSON report. docs/reports.md describes the format."""

import json
import math
from typing import Any

from shardcase.report.model import Entry, Report
from shardcase.report.text import entry_message, problem_message

FORMAT = 1

# ASCII, so that the file reads the same in every locale, whatever bytes a file name holds.
_encode = json.JSONEncoder(default=vars, allow_nan=False).encode


def json_text(report: Report) -> str:
    """One case a line, which suits `grep` and is far quicker to write than indented JSON."""
    run = report.run
    head = {
        "format": FORMAT,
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
        "seconds": round(entry.seconds, 4),
        "cached": entry.cached,
        "description": entry.description,
        "tags": entry.tags,
        "reason": entry.reason,
        "problems": entry.problems,
        "warning_problems": entry.warnings,
        "refusal": entry.refusal,
        "numerics": _finite(entry.numerics),
        "log": entry.log,
        "plans": entry.plans,
        "net": entry.net,
    }


def _finite(value: Any) -> Any:
    """JSON has no NaN and no infinity, which a mismatch may hold. They become text."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
