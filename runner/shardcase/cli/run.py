"""`shardcase run`: find, select, partition, run, report."""

import signal
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from shardcase import api
from shardcase.api import Case, CaseNotFound, InvalidCase, Options, Partition, Result, Session
from shardcase.case.loading import Recall, files_of, is_code, load
from shardcase.case.named_code import NamedCode, is_script
from shardcase.case.selection import select
from shardcase.cli import Status
from shardcase.cli.guard import check_outputs, may_be_read_by_code, report_outputs
from shardcase.cli.progress import showing_progress
from shardcase.cli.script_options import named_code, no_case_found, script_options
from shardcase.cli.shared_options import (
    allow_import_option,
    report_options,
    selection_options,
    session_options,
)
from shardcase.files import is_file
from shardcase.report.contents import ReportError, Run, fingerprint
from shardcase.report.escape import safe
from shardcase.report.reporter import Reporter
from shardcase.report.terminal import echo
from shardcase.report.wording import problem_text
from shardcase.run.remembered import Remembered

if TYPE_CHECKING:
    from shardcase.case.rewrite.update import Update

# A run of up to this many cases knows its length from the start. A longer one is streamed.
_READ_AHEAD = 1000


@click.command()
@selection_options
@click.option("-x", "--exitfirst", is_flag=True, help="Stop at the first case that is not good.")
@click.option("--numerics", is_flag=True, help="Compare every case's numbers with one device's.")
@click.option("--strict", is_flag=True, help="Turn warnings into failures.")
@allow_import_option
@script_options
@click.option("--update", is_flag=True, help="Write the measured values into `expect`.")
@click.option("--watch", is_flag=True, help="Run cases again whenever their files are saved.")
@report_options
@click.option("-q", "--quiet", is_flag=True, help="Show only problems and warnings.")
@click.option("-v", "--log", is_flag=True, help="Show MindSpore's log for each case.")
@session_options
def command(paths: tuple[str, ...], options: Options, watch: bool, **flags: Any) -> None:
    """Compile cases on virtual devices, and check what they expect.

    A PATH is a case file, a folder of them, or a case id such as cases/mlp.yaml::column.
    It may also be a MindFormers config, or a script, whose own arguments come after `--`:

        shardcase run train.py --devices 8 -- --batch-size 32
    """
    invocation = _Invocation(paths, named_code(paths), **flags)
    invocation.check_update()
    invocation.check_outputs()
    if watch:
        invocation.watch(options)
    # The session comes first, so that MindSpore and the cases load side by side.
    with Session(options) as session:
        memory = None if invocation.update else session.remembered()
        cases = invocation.load(*paths, recall=memory.recall if memory else None)
        status = invocation.run(session, cases, memory=memory)
    raise SystemExit(status)


@dataclass(frozen=True)
class _Invocation:
    """One `shardcase run` command, with the flags that are not part of `Options`."""

    paths: tuple[str, ...]
    named: NamedCode
    keyword: str | None
    tags: tuple[str, ...]
    partition: Partition | None
    exitfirst: bool
    allow_import: bool
    update: bool
    json: Path | None
    junit: Path | None
    html: Path | None
    quiet: bool

    def check_update(self) -> None:
        if code := self.update and next(filter(is_code, filter(is_file, self.paths)), None):
            key = "script" if is_script(code) else "mindformers"
            message = (
                f"--update writes into case files, and {code} is none. Write a case file with"
                f" `{key}: {Path(code).name}` beside it, and update that."
            )
            raise click.UsageError(safe(message))

    def check_outputs(self) -> None:
        def inputs() -> Iterator[str]:
            # Included and imported files are protected anyway, by their content and their names.
            yield from files_of(self.paths)
            if any(map(may_be_read_by_code, (self.json, self.junit, self.html))):
                for case in load(self.paths, allow_import=True, named=self.named):
                    yield from case.source.code_files if isinstance(case, Case) else ()

        check_outputs(report_outputs(self.json, self.junit, self.html), inputs())

    def load(self, *paths: str, recall: Recall | None = None) -> Iterator[Case | InvalidCase]:
        cases = load(paths, allow_import=self.allow_import, named=self.named, recall=recall)
        return select(cases, self.keyword, self.tags)

    def watch(self, options: Options) -> NoReturn:
        from shardcase.run.watch import Watcher

        watcher = Watcher(self.paths)
        self.load(*self.paths)  # at the start, a path that is not there is a typo
        whole = self.json or self.junit or self.html  # a report file must have all cases
        changed: Sequence[str] = self.paths
        with Session(options) as session:
            session.warm_up()
            while True:
                try:
                    cases = self.load(*(self.paths if whole else changed))
                    self.run(session, watcher.noting_imports(cases), watcher.note_reads)
                except CaseNotFound as error:  # it may come back with the next save
                    echo(str(error))
                if session.stopped:  # by a signal just after the last result
                    raise KeyboardInterrupt
                echo("\nWatching for changes. Ctrl-C ends it.\n")
                changed = watcher.wait()

    def run(
        self,
        session: Session,
        cases: Iterable[Case | InvalidCase],
        on_result: Callable[[Result], None] | None = None,
        memory: Remembered | None = None,
    ) -> Status:
        """A run that is interrupted, or loses its workers, reports what finished and then exits."""
        started = time.monotonic()
        reporter = Reporter(json=self.json, junit=self.junit, html=self.html, quiet=self.quiet)
        selection = _Selection(cases, self.partition)
        updates: list[Update] = []
        ending: BaseException | None = None
        try:
            selection.read_ahead()
            with (
                _stopping_on_signals(session.stop),
                reporter.running(selection.total),
                showing_progress(session, reporter.status_line()),
                closing(self._results(session, selection, updates, memory)) as results,
            ):
                for result in results:
                    reporter.add(result)
                    if on_result:
                        on_result(result)
                    if self.exitfirst and not result.outcome.good:
                        break
            selection.count_the_rest()
        except KeyboardInterrupt:
            ending = SystemExit(Status.INTERRUPTED)
        except api.UnsupportedError as error:
            ending = error
        run = Run(
            mindspore=session.mindspore,
            selected=selection.total,
            partition=self.partition,
            selection=None if selection.total is None else fingerprint(selection.ids),
            numerics=session.options.numerics,
            strict=session.options.strict,
            interrupted=ending is not None,
            seconds=time.monotonic() - started,
        )
        try:
            reporter.finish(run)
        except ReportError as error:
            echo(f"Error: {error}", err=True)
            ending = ending or SystemExit(Status.USAGE)
        if ending:
            raise ending
        if any(update.write_failed for update in updates):
            echo("Error: --update could not write every file. The warnings say why.", err=True)
            return Status.USAGE
        return Status.GOOD if reporter.good else Status.NOT_GOOD

    def _results(
        self,
        session: Session,
        cases: Iterable[Case | InvalidCase],
        updates: list["Update"],
        memory: Remembered | None,
    ) -> Generator[Result, None, None]:
        if not self.update:
            return session.run(cases, memory)
        from shardcase.run.updating import run_and_update

        def show(update: "Update") -> None:
            updates.append(update)
            for case_id in update.changed:
                echo(f"Updated the expectations of {case_id}")
            for problem in update.skipped:
                echo(problem_text(problem, warning=True))

        return run_and_update(session, cases, self.load, show)


class _Selection:
    """The cases of one partition, counted as they stream by."""

    def __init__(self, cases: Iterable[Case | InvalidCase], partition: Partition | None) -> None:
        self.ids: list[str] = []
        """The ids of the cases of all partitions."""
        self.total: int | None = None
        """The number of cases in this partition. None until the last one has been read."""
        self._cases = self._read(cases, partition)

    def __iter__(self) -> Iterator[Case | InvalidCase]:
        return self._cases

    def read_ahead(self) -> None:
        self._cases = chain(iter(list(islice(self._cases, _READ_AHEAD))), self._cases)
        if not self.ids:  # an empty partition is not an error
            raise no_case_found(selecting=True)

    def count_the_rest(self) -> None:
        for _ in self._cases:
            pass

    def _read(
        self, cases: Iterable[Case | InvalidCase], partition: Partition | None
    ) -> Iterator[Case | InvalidCase]:
        count = 0
        for case in cases:
            self.ids.append(case.id)
            if partition is None or partition.holds(case.id):
                count += 1
                yield case
        self.total = count


@contextmanager
def _stopping_on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """The first signal only stops the session, so that no result is left half printed."""

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def on_signal(*_: object) -> None:
        restore()
        stop()

    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    for number in before:
        signal.signal(number, on_signal)
    try:
        yield
    finally:
        restore()
