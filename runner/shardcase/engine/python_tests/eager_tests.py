"""Runs a test that communicates in PyNative mode on eager ranks, and reports it as one test.

Nothing in a test says that it is eager. So each test first runs alone, as a graph-mode test does,
and what happens there decides whether it runs again on the ranks. Only loaded inside pytest.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

import pytest

from shardcase.engine.eager.rank_processes import (
    MOST_RANKS,
    Died,
    OverLimit,
    RankFault,
    RankProcesses,
)
from shardcase.protocol.eager_answers import NotRunnable, Stuck, describe_stuck

Reports = list[dict[str, Any]]
"""A test's reports, as pytest serializes them."""


@dataclass(frozen=True)
class OnRanks:
    """How a test has ended on the ranks."""

    reports: Reports | str
    """Text completes a sentence that starts with "the test"."""
    passed: bool = False
    used_ranks: bool = True
    """Whether it has called a collective or made a group."""
    sections: list[tuple[str, str]] = field(default_factory=list)
    rank_0_failed: bool = False
    """If only other ranks have failed, the run alone could not have shown it."""


@dataclass(frozen=True)
class RankSettings:
    count: int
    soc: str
    memory: int
    """The most bytes that the ranks may need together."""


class FileOnRanks:
    """The ranks for the tests of one file. Use it in a process that has run no kernel."""

    def __init__(
        self,
        session: pytest.Session,
        collect: Callable[[], Sequence[pytest.Item]],
        settings: RankSettings,
    ) -> None:
        self._session, self._collect, self._settings = session, collect, settings
        self._ranks: RankProcesses | None = None
        self._printed = bytearray()

    def run(self, test: str, seconds: float) -> OnRanks:
        if (count := self._settings.count) > MOST_RANKS:
            message = f"needs eager ranks, and {count} is more than their limit of {MOST_RANKS}"
            return OnRanks(message, used_ranks=False, rank_0_failed=True)
        ranks = self._ranks or RankProcesses(count, self._serve, self._printed.extend)
        self._ranks = None
        try:
            outcome = ranks.run(test, seconds, self._settings.memory)
            if not isinstance(outcome, list):
                on_rank_0 = isinstance(outcome, RankFault) and outcome.rank == 0
                output = self._take_output()
                return OnRanks(_failure(outcome), False, ranks.communicated, output, on_rank_0)
            self._ranks = ranks
        except OverLimit as limit:
            return OnRanks(str(limit), False, ranks.communicated, self._take_output())
        finally:
            if not self._ranks:
                ranks.end()
        reports, made_groups = zip(*(end.value for end in outcome), strict=True)
        used_ranks = ranks.communicated or any(made_groups)
        return OnRanks(_most_telling(reports), True, used_ranks, self._take_output())

    def end(self, seconds: float) -> str | None:
        """Tears down the fixtures of the file, and ends the ranks. Says how the teardown failed."""
        ranks, self._ranks = self._ranks, None
        if not ranks:
            return None
        try:
            outcome = ranks.run(None, seconds)
            return None if isinstance(outcome, list) else str(_failure(outcome))
        except OverLimit as limit:
            return str(limit)
        finally:
            ranks.end()
            self._take_output()

    def _take_output(self) -> list[tuple[str, str]]:
        text = self._printed.decode(errors="replace")
        self._printed.clear()
        if self._session.config.option.capture == "no":
            print(text, end="", flush=True)
            return []
        return [("Captured output of the ranks", text)] if text else []

    def _serve(self, rank: int, pipe: Connection) -> None:
        from shardcase.engine.python_tests.rank_tests import serve_tests

        count, soc = self._settings.count, self._settings.soc
        serve_tests(self._session, self._collect, count, soc, rank, pipe)


def _most_telling(reports_of_ranks: Sequence[Reports]) -> Reports:
    """Those of the lowest rank that has failed, or else of the lowest that has not skipped."""

    def weight(reports: Reports) -> tuple[bool, bool]:
        outcomes = {report["outcome"] for report in reports}
        return "failed" in outcomes, "skipped" not in outcomes

    return max(reports_of_ranks, key=weight)


def _failure(outcome: RankFault | Stuck) -> Reports | str:
    from shardcase.engine.eager.rank_failures import death_as_answer
    from shardcase.engine.python_tests.rank_tests import not_checked

    if isinstance(outcome, Stuck):
        message, details, fix = describe_stuck(outcome, os.path.relpath)
        return "\n  ".join((f"can't finish: {message}", *details, fix))
    if not isinstance(outcome.cause, Died):
        cause: Reports | str = outcome.cause
        return cause
    death = death_as_answer(outcome.cause, outcome.rank)
    return not_checked(death) if isinstance(death, NotRunnable) else death.reason


def headline(reports: Reports | str) -> str:
    """The first line of a test's failure."""
    if isinstance(reports, str):
        return f"the test {reports}"
    failure = next((report["longrepr"] for report in reports if report["outcome"] == "failed"), "")
    text = failure["reprcrash"]["message"] if isinstance(failure, dict) else str(failure)
    return str(text).partition("\n")[0]
