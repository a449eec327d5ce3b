"""Recognises a JSON file that shardcase wrote, without reading all its cases."""

import json
from pathlib import Path
from typing import Any

from shardcase.files import is_file


def report_head(path: Path) -> dict[str, Any] | None:
    """The top-level keys of a run's or a sweep's JSON. `cases` may be left empty."""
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
