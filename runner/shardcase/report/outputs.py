"""The files that a run was asked to write."""

import os
from collections.abc import Callable
from pathlib import Path

from shardcase.files import write_atomically
from shardcase.report.escape import safe
from shardcase.report.model import Report, ReportError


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
    """Checks the paths at once, so that nobody waits for a run whose report will be lost."""

    def __init__(self, **paths: Path | None) -> None:
        self._paths = {kind: Path(path) for kind, path in paths.items() if path is not None}
        taken: dict[str, str] = {}
        for kind, path in self._paths.items():
            if obstacle := _obstacle(path):
                raise ReportError(_cannot_write(kind, path, obstacle))
            other = taken.setdefault(os.path.realpath(path), kind)
            if other != kind and (path.is_file() or not path.exists()):
                raise ReportError(_cannot_write(kind, path, f"--{other} goes there already"))

    def __bool__(self) -> bool:
        return bool(self._paths)

    def write(self, report: Report) -> None:
        """Writes as many as it can, and then raises for the others."""
        errors = []
        for kind, path in self._paths.items():
            content = _RENDERERS[kind](report)
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, content)
            except OSError as error:
                errors.append(_cannot_write(kind, path, error.strerror or str(error)))
        if errors:
            raise ReportError("\n".join(errors))


def _obstacle(path: Path) -> str | None:
    try:
        if path.is_dir():
            return "it is a folder"
        if path.exists() and not os.access(path, os.W_OK):
            return "it is read-only"
        if path.exists() and not path.is_file():
            return None  # such as /dev/stdout
        folder = next(parent for parent in path.resolve().parents if parent.exists())
        if not folder.is_dir():
            return f"{folder} is not a folder"
        if not os.access(folder, os.W_OK | os.X_OK):
            return f"the folder {folder} is read-only"
    except (OSError, RuntimeError) as error:  # a loop of links is a RuntimeError before 3.13
        return getattr(error, "strerror", None) or str(error)
    return None


def _cannot_write(kind: str, path: Path, reason: str) -> str:
    return safe(f"can't write {path}: {reason}. Give --{kind} another file.")
