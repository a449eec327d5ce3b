"""Takes results as they come, and hands them to every output that was asked for."""

import pickle
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from shardcase.case.case import Case
from shardcase.files import write_atomically
from shardcase.report import github
from shardcase.report.contents import Entry, Report, ReportError, Run, SeenWarnings, Tally, entry_of
from shardcase.report.escape import safe
from shardcase.report.terminal import Terminal, echo, is_terminal, write_line
from shardcase.verdict.result import Result


class Reporter:
    """`finish` writes the report files, and raises `ReportError` if one can't be written."""

    def __init__(
        self,
        *,
        json: Path | None = None,
        junit: Path | None = None,
        html: Path | None = None,
        quiet: bool = False,
        annotate: bool = True,
    ) -> None:
        paths = {"json": json, "junit": junit, "html": html}
        self._paths = {kind: Path(path) for kind, path in paths.items() if path is not None}
        self._terminal = Terminal(quiet=quiet)
        self._step_summary = github.StepSummary() if github.on_github() else None
        self._annotate = annotate and github.on_github()
        self._annotated = SeenWarnings()
        self._tally = Tally()
        self._entries = _PackedEntries()
        self._sources: dict[str, str] = {}

    @property
    def good(self) -> bool:
        return self._tally.good

    def running(self, total: int | None) -> AbstractContextManager[None]:
        return self._terminal.running(total)

    def status_line(self) -> Callable[[str], None] | None:
        """A function that puts a text beside the progress bar, or None if there is no bar."""
        return self._terminal.show_status if is_terminal(sys.stdout) else None

    def add(self, result: Result) -> None:
        source = _source(result) if self._paths and result.file not in self._sources else None
        self.add_entry(entry_of(result, with_net=bool(self._paths)), source)

    def add_entry(self, entry: Entry, source: str | None) -> None:
        if self._paths:
            self._entries.add(entry)
        if source is not None:
            self._sources.setdefault(entry.file, source)
        self._tally.add(entry)
        self._terminal.show(entry)
        if self._step_summary:
            self._step_summary.add(entry)
        if self._annotate:
            for annotation in github.annotations(self._annotated.without_repeats(entry)):
                write_line(sys.stdout, annotation)

    def finish(self, run: Run) -> None:
        self._terminal.finish(self._tally, run)
        if self._step_summary:
            try:
                self._step_summary.publish(self._tally, run)
            except OSError as error:
                echo(f"warning: can't write GitHub's step summary: {error}", err=True)
        _write_reports(Report(run, self._entries, self._sources), self._paths)


class _PackedEntries:
    """Entries kept compressed until they are read, so that a long run's memory stays small."""

    def __init__(self) -> None:
        self._packed: list[bytes] = []

    def add(self, entry: Entry) -> None:
        self._packed.append(zlib.compress(pickle.dumps(entry), 1))

    def __iter__(self) -> Iterator[Entry]:
        return (pickle.loads(zlib.decompress(packed)) for packed in self._packed)

    def __len__(self) -> int:
        return len(self._packed)

    def __contains__(self, entry: object) -> bool:
        return any(each == entry for each in self)


def _source(result: Result) -> str | None:
    case = result.case
    return case.source.text() if isinstance(case, Case) else case.text or None


def _write_reports(report: Report, paths: Mapping[str, Path]) -> None:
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
