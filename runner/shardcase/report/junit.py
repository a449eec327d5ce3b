"""JUnit XML as GitLab and Jenkins read it: a suite for each file, a test for each case."""

import io
from collections import Counter

import junitparser

from shardcase.report.contents import Entry, Report, Run, Tally
from shardcase.report.escape import visible, visible_lines
from shardcase.report.wording import entry_message, entry_text, problem_text, shorten
from shardcase.verdict.result import Outcome
from shardcase.words import counted

_LONGEST_MESSAGE = 500
# libxml2 refuses a text node of 10 MB, and GitLab a report of 30 MB.
_LONGEST_TEXT = 100_000
_KINDS = {
    Outcome.SKIPPED: junitparser.Skipped,
    Outcome.XFAILED: junitparser.Skipped,
    Outcome.FAILED: junitparser.Failure,
    Outcome.XPASSED: junitparser.Failure,
}


def junit_text(report: Report) -> bytes:
    tests: dict[str, list[junitparser.TestCase]] = {}
    names: Counter[str] = Counter()
    tally = Tally()
    for entry in report.cases:
        tally.add(entry)
        # GitLab drops a test whose name it has seen, and escaping can make two ids equal.
        name = visible(entry.id)
        names[name] += 1
        name += f" ({names[name]})" if names[name] > 1 else ""
        tests.setdefault(visible(entry.file), []).append(_test(entry, name))
    if report.run.interrupted:
        tests.setdefault("shardcase", []).append(_interruption(tally, report.run))

    document = junitparser.JUnitXml("shardcase")
    for file, members in tests.items():
        suite = junitparser.TestSuite(file)
        suite.add_property("mindspore", visible(report.run.mindspore))
        suite.add_testcases(members)
        # `add_testsuite` would compare it with every earlier suite.
        document.append(suite)  # type: ignore[no-untyped-call]
    document.update_statistics()  # type: ignore[no-untyped-call]
    buffer = io.BytesIO()
    document.write(buffer)
    return buffer.getvalue() + b"\n"


class _Test(junitparser.TestCase):
    file = junitparser.Attr("file")


def _test(entry: Entry, name: str) -> junitparser.TestCase:
    file = visible(entry.file)
    # Jenkins reads the part before the last dot as a package.
    classname = file.removesuffix(".yaml").removesuffix(".yml").replace("/", ".").strip(".")
    test = _Test(name, classname or "cases", round(entry.seconds, 3))
    test.file = file
    if entry.outcome is not Outcome.PASSED:
        headline = entry_message(entry).partition("\n")[0] or entry.outcome.value
        ending = _KINDS.get(entry.outcome, junitparser.Error)(
            shorten(visible(headline), _LONGEST_MESSAGE), entry.outcome.value
        )
        ending.text = _text(entry_text(entry))  # GitLab shows the text, not the message
        test.result = [ending]
    elif entry.warnings or entry.notes:
        lines = [problem_text(warning, warning=True) for warning in entry.warnings]
        test.system_out = _text("\n".join([*lines, *(f"  note: {note}" for note in entry.notes)]))
    if entry.log and entry.outcome is Outcome.PASSED:
        test.system_err = _text("\n".join(entry.log))
    return test


def _interruption(tally: Tally, run: Run) -> junitparser.TestCase:
    """A failing test for an interrupted run, which would otherwise look successful."""
    message = f"the run was interrupted; {counted(tally.not_run(run), 'case')} did not run"
    error = junitparser.Error(message, "interrupted")
    error.text = message
    test = junitparser.TestCase("interrupted", "shardcase", 0)
    test.result = [error]
    return test


def _text(text: str) -> str:
    # Both systems read `[[ATTACHMENT|path]]` in a test's output as an order to publish a file.
    return shorten(visible_lines(text), _LONGEST_TEXT).replace("[[ATTACHMENT|", "[[ATTACHMENT\\|")
