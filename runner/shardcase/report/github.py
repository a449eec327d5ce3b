"""GitHub Actions: annotations on the YAML lines, and a step summary."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from shardcase.problem import Problem
from shardcase.report.contents import Entry, Run, Tally
from shardcase.report.escape import defused, visible, visible_lines
from shardcase.report.wording import entry_text, problem_message, shorten, summary
from shardcase.verdict.result import Outcome
from shardcase.words import counted

_LONGEST_MESSAGE = 4000
# GitHub shows nothing of a summary that is larger than 1 MiB.
_SUMMARY_BYTES = 500_000
_MESSAGE_ESCAPES = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_IN_MESSAGE = str.maketrans(_MESSAGE_ESCAPES)
_IN_PROPERTY = str.maketrans({**_MESSAGE_ESCAPES, ":": "%3A", ",": "%2C"})


def on_github() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def annotations(entry: Entry) -> Iterator[str]:
    """Workflow commands, each on one line."""
    if not entry.outcome.good:
        for problem in entry.problems or (Problem(entry.reason or entry.outcome.value),):
            yield _annotation("error", f"{entry.outcome.value.upper()} {entry.id}", entry, problem)
    for warning in entry.warnings:
        yield _annotation("warning", entry.id, entry, warning)


def _annotation(level: str, title: str, entry: Entry, problem: Problem) -> str:
    place = problem.place
    properties = {"file": _in_repository(place.file if place else entry.file)}
    if place:
        properties |= {"line": str(place.line), "col": str(place.column)}
    properties["title"] = shorten(title, 200)
    listed = ",".join(
        f"{key}={defused(visible(value).translate(_IN_PROPERTY))}"
        for key, value in properties.items()
    )
    # The runner prints the decoded message to the log, so its lines are defused too.
    message = shorten(problem_message(problem, with_place=False), _LONGEST_MESSAGE)
    return f"::{level} {listed}::{defused(visible_lines(message)).translate(_IN_MESSAGE)}"


def _in_repository(file: str) -> str:
    """GitHub finds a file by its path from the repository's root, wherever the step runs."""
    try:
        root = Path(os.environ["GITHUB_WORKSPACE"]).resolve()
        return Path(file).resolve().relative_to(root).as_posix()
    except (KeyError, ValueError, OSError):
        return file


class StepSummary:
    def __init__(self) -> None:
        self._sections: list[str] = []
        self._bytes = 0
        self._left_out = 0

    def add(self, entry: Entry) -> None:
        if entry.outcome.good:
            return
        section = _fenced(shorten(entry_text(entry), _LONGEST_MESSAGE))
        self._bytes += len(section.encode())
        if self._bytes > _SUMMARY_BYTES:
            self._left_out += 1
        else:
            self._sections.append(section)

    def markdown(self, tally: Tally, run: Run) -> str:
        import html  # slow to import, and needed only on GitHub

        lines = ["### shardcase", "", f"<p>{html.escape(summary(tally, run))}</p>", ""]
        if tally.total:
            lines += ["| Outcome | Cases |", "|---|--:|"]
            lines += [f"| {kind} | {n} |" for kind in Outcome if (n := tally.outcomes[kind])]
        lines += ["", *self._sections]
        if self._left_out:
            lines.append(f"The log shows {counted(self._left_out, 'more case')}.")
        return "\n".join(lines) + "\n"

    def publish(self, tally: Tally, run: Run) -> None:
        if path := os.environ.get("GITHUB_STEP_SUMMARY"):
            # Appended, since the step's other commands write there too.
            with Path(path).open("a", encoding="utf-8") as file:
                file.write(self.markdown(tally, run))


def _fenced(text: str) -> str:
    """A code block that no run of backticks in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}\n"
