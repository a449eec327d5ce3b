"""Shows results as they come: above a progress bar on a terminal, as plain lines in a pipe."""

import os
import re
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from shardcase.report.contents import Entry, Run, SeenWarnings, Tally
from shardcase.report.escape import defused, visible_lines
from shardcase.report.wording import Style, entry_text, summary
from shardcase.verdict.result import Outcome

if TYPE_CHECKING:
    from rich.progress import Progress

# A run that is answered from the cache ends before this, and never pays for importing rich.
_SECONDS_BEFORE_BAR = 0.3
_LINES_OF_A_SCREEN = 24
_MOST_IN_RECAP = 20
_COLOR = re.compile(r"(\x1b\[[0-9;]*m)")


def style_of(stream: TextIO) -> Style:
    encoding = getattr(stream, "encoding", None) or "utf-8"
    if not is_terminal(stream):
        return Style(encoding=encoding, color=_wants_color(by_default=False))
    return Style(shutil.get_terminal_size().columns, encoding, _wants_color(by_default=True))


def is_terminal(stream: TextIO) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def _wants_color(*, by_default: bool) -> bool:
    return not os.environ.get("NO_COLOR") and (by_default or bool(os.environ.get("FORCE_COLOR")))


def echo(text: str = "", *, err: bool = False, painted: bool = False) -> None:
    """Prints text with control characters escaped. With `painted`, it keeps `Style`'s colors."""
    if painted:
        pieces = _COLOR.split(text)
        pieces[::2] = map(visible_lines, pieces[::2])
        text = "".join(pieces)
    else:
        text = visible_lines(text)
    write_line(sys.stderr if err else sys.stdout, defused(text))


def write_line(stream: TextIO, line: str) -> None:
    """Writes text as it is. It is not an error if the reader, such as `head`, has ended."""
    if stream is None:
        return
    encoding = getattr(stream, "encoding", None) or "utf-8"
    try:
        stream.write(line.encode(encoding, "backslashreplace").decode(encoding) + "\n")
        stream.flush()
    except OSError:
        # The reports are still wanted, and Python flushes the stream once more when it exits.
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, stream.fileno())
        os.close(nowhere)


class Terminal:
    def __init__(self, *, quiet: bool = False) -> None:
        self._quiet = quiet
        self._style = style_of(sys.stdout)
        self._lock = threading.Lock()
        self._bar: Progress | None = None
        self._done = 0
        self._not_good = 0
        self._lines = 0
        self._warnings = SeenWarnings()
        self._recap: list[tuple[Outcome, str]] = []

    @contextmanager
    def running(self, total: int | None) -> Iterator[None]:
        if not is_terminal(sys.stdout):
            yield
            return
        timer = threading.Timer(_SECONDS_BEFORE_BAR, self._start_bar, (total,))
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
            with self._lock:
                if self._bar:
                    self._bar.stop()
                self._bar = None

    def _start_bar(self, total: int | None) -> None:
        from rich import progress
        from rich.console import Console

        bar = progress.Progress(
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", style="red", markup=False),
            progress.TextColumn("{task.fields[status]}", style="dim", markup=False),
            console=Console(highlight=False),
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        )
        with self._lock:
            bar.add_task("", total=total, completed=self._done, status="")
            bar.start()
            self._bar = bar

    def show_status(self, text: str) -> None:
        with self._lock:
            if self._bar:
                room = max(self._style.columns - 45, 20)  # the bar shrinks to fit the rest
                self._bar.update(self._bar.task_ids[0], status=text[:room])

    def show(self, entry: Entry) -> None:
        with self._lock:
            self._done += 1
            if not entry.outcome.good:
                self._not_good += 1
                if len(self._recap) < _MOST_IN_RECAP:
                    self._recap.append((entry.outcome, entry.id))
            if self._bar:
                note = f"{self._not_good} not good" if self._not_good else ""
                self._bar.update(self._bar.task_ids[0], completed=self._done, description=note)
            shown = self._warnings.without_repeats(entry)
            if not (self._quiet and entry.outcome.good and not shown.warnings):
                above = len(entry.warnings) - len(shown.warnings)
                self._print(entry_text(shown, self._style, warnings_above=above))

    def finish(self, tally: Tally, run: Run) -> None:
        with self._lock:
            paint = self._style.paint
            lines = [""] if self._lines else []
            if self._recap and self._lines > _LINES_OF_A_SCREEN and self._done > 1:
                lines.append("Cases to look at:")
                lines += [f"  {paint(f'{kind:10}', 'red')} {paint(id)}" for kind, id in self._recap]
                if more := self._not_good - len(self._recap):
                    lines.append(f"  and {more} more")
                lines.append("")
            self._print("\n".join([*lines, summary(tally, run, self._style)]))

    def _print(self, text: str) -> None:
        text = defused(text)  # two harmless parts may have been joined into a command
        self._lines += text.count("\n") + 1
        if self._bar:
            from rich.text import Text

            self._bar.console.print(Text.from_ansi(text), soft_wrap=True)
        else:
            write_line(sys.stdout, text)
