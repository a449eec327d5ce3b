"""Writes the report files that a run was asked for."""

from collections.abc import Mapping
from pathlib import Path

from shardcase.files import write_atomically
from shardcase.report.contents import Report, ReportError
from shardcase.report.escape import safe


def write_reports(report: Report, paths: Mapping[str, Path]) -> None:
    """`paths` has a file for each format. Writes all that it can, then raises for the others."""
    errors = []
    for kind, path in paths.items():
        content = _content(report, kind)
        try:
            write_atomically(path, content)
        except OSError as error:
            reason = error.strerror or error
            errors.append(safe(f"can't write {path}: {reason}. Give --{kind} another file."))
    if errors:
        raise ReportError("\n".join(errors))


def _content(report: Report, kind: str) -> str | bytes:
    # Each format needs its own libraries, which are slow to import.
    if kind == "json":
        from shardcase.report.json_report import json_text

        return json_text(report)
    if kind == "junit":
        from shardcase.report.junit import junit_text

        return junit_text(report)
    from shardcase.report.page import html_text

    return html_text(report)
