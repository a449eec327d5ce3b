"""Writing the JSON report, and recognising one. docs/reports.md describes the format."""

import json
from pathlib import Path
from typing import Any

from shardcase import __version__
from shardcase.files import is_file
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
    """The entry's fields. Those that a reader looks for come first on the line."""
    return {
        "id": entry.id,
        "file": entry.file,
        "outcome": entry.outcome,
        "message": entry_message(entry),
        **vars(entry),
        "warnings": [problem_message(warning) for warning in entry.warnings],
        "warning_problems": entry.warnings,
        "seconds": round(entry.seconds, 3),
    }


def report_head(path: Path) -> dict[str, Any] | None:
    """The top-level keys of a run's or a sweep's JSON. For speed, `cases` may be left empty."""
    if not is_file(path):  # reading a pipe would take away its content
        return None
    try:
        with path.open("rb") as file:
            start = file.readline() + file.readline()
            as_we_write_it = start.endswith(b',\n "cases": [\n')
            data = json.loads(start + (b"]}" if as_we_write_it else file.read()))
    except (OSError, ValueError, RecursionError):
        return None
    if not isinstance(data, dict) or type(data.get("format")) is not int:
        return None
    # A case file may have `format` and `cases` too, but its `cases` is a map.
    return data if isinstance(data.get("cases", data.get("ranking")), list) else None
