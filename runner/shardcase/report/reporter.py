"""Takes results as they come, and hands them to every output that was asked for."""

import sys
import threading
from contextlib import AbstractContextManager
from pathlib import Path

from shardcase.case.case import Case
from shardcase.report import github
from shardcase.report.contents import Entry, Report, Run, Tally
from shardcase.report.entries import PackedEntries, entry_of
from shardcase.report.outputs import write_reports
from shardcase.report.terminal import Terminal, echo, write_line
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
        self._lock = threading.Lock()
        self._tally = Tally()
        self._entries = PackedEntries()
        self._sources: dict[str, str] = {}

    @property
    def good(self) -> bool:
        return self._tally.good

    def running(self, total: int | None) -> AbstractContextManager[None]:
        return self._terminal.running(total)

    def add(self, result: Result) -> None:
        source = _source(result) if self._paths and result.file not in self._sources else None
        self.add_entry(entry_of(result, with_net=bool(self._paths)), source)

    def add_entry(self, entry: Entry, source: str | None) -> None:
        with self._lock:
            if self._paths:
                self._entries.add(entry)
            if source is not None:
                self._sources.setdefault(entry.file, source)
            self._tally.add(entry)
            self._terminal.show(entry)
            if self._step_summary:
                self._step_summary.add(entry)
            if self._annotate:
                for annotation in github.annotations(entry):
                    write_line(sys.stdout, annotation)

    def finish(self, run: Run) -> None:
        with self._lock:
            self._terminal.finish(self._tally, run)
            if self._step_summary:
                try:
                    self._step_summary.publish(self._tally, run)
                except OSError as error:
                    echo(f"warning: can't write GitHub's step summary: {error}", err=True)
            write_reports(Report(run, self._entries, self._sources), self._paths)


def _source(result: Result) -> str | None:
    case = result.case
    return case.source.text() if isinstance(case, Case) else case.text or None
