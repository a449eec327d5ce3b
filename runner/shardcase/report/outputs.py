"""The files that a run was asked to write."""

from collections.abc import Callable
from pathlib import Path

from shardcase.files import write_atomically
from shardcase.report.contents import Report, ReportError
from shardcase.report.escape import safe


def _json(report: Report) -> str:
    from shardcase.report.json_report import json_text

    return json_text(report)


def _junit(report: Report) -> bytes:
    from shardcase.report.junit import junit_text

    return junit_text(report)


def _html(report: Report) -> str:
    from shardcase.report.page import html_text

    return html_text(report)


_RENDERERS: dict[str, Callable[[Report], str | bytes]] = {
    "json": _json,
    "junit": _junit,
    "html": _html,
}


class Outputs:
    def __init__(self, **paths: Path | None) -> None:
        self._paths = {kind: Path(path) for kind, path in paths.items() if path is not None}

    def __bool__(self) -> bool:
        return bool(self._paths)

    def write(self, report: Report) -> None:
        """Writes as many as it can, and then raises for the others."""
        errors = []
        for kind, path in self._paths.items():
            content = _RENDERERS[kind](report)
            try:
                write_atomically(path, content)
            except OSError as error:
                errors.append(_cannot_write(kind, path, error.strerror or str(error)))
        if errors:
            raise ReportError("\n".join(errors))


def _cannot_write(kind: str, path: Path, reason: str) -> str:
    return safe(f"can't write {path}: {reason}. Give --{kind} another file.")
