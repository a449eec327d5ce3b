import io
import os
import pty
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from report.samples import entry, hostile_entry, workflow_commands
from shardcase.problem import Place, Problem
from shardcase.report.contents import Run, Tally
from shardcase.report.terminal import Terminal, echo
from shardcase.report.wording import Style, entry_text, problem_text, summary

LINE = "  project: {op: MatMul, args: [x, w], strategy: [[1, 1], [1, 4]]}"


def tally_of(entries):
    tally = Tally()
    for each in entries:
        tally.add(each)
    return tally


def under_caret(text):
    """What stands from the caret's column on, by rich's idea of how wide characters are."""
    source, caret = text.split("\n")[1:3]
    column = caret.index("^")
    return next(source[at:] for at in range(len(source) + 1) if cell_len(source[:at]) == column)


def test_a_problem_says_where_what_and_what_next():
    problem = Problem(
        "layer `project` can't split `w`",
        Place("cases/mlp.yaml", 9, 62, LINE),
        "try 1 or 2",
        ("MindSpore: shape value 6",),
    )
    assert entry_text(entry("cases/mlp.yaml::wide", "failed", problems=(problem,))) == (
        "FAILED cases/mlp.yaml::wide\n"
        "  cases/mlp.yaml:9:62  layer `project` can't split `w`\n"
        "    9 |   project: {op: MatMul, args: [x, w], strategy: [[1, 1], [1, 4]]}\n"
        "      |                                                              ^\n"
        "  try 1 or 2\n"
        "  MindSpore: shape value 6"
    )


@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "gbk"])
@pytest.mark.parametrize(
    "before",
    ["", "投影: {op: ", "\t\x1b[0m", "# ##[x] ", "x" * 4_000_000, "层" * 5000],
    ids=["start", "chinese", "controls", "command", "long", "long chinese"],
)
def test_the_caret_stands_under_its_character(before, encoding):
    place = Place("a.yaml", 120, len(before) + 1, before + "HERE" + "尾" * 500)
    text = problem_text(Problem("wrong", place), Style(columns=80, encoding=encoding))
    assert under_caret(text).startswith("HERE")
    assert max(map(cell_len, text.split("\n"))) <= 80
    assert text.encode(encoding)


def test_the_caret_can_stand_after_the_line():
    text = problem_text(Problem("expected `]`", Place("a.yaml", 1, 7, "x: [16")))
    assert text.split("\n")[1:] == ["    1 | x: [16", "      |       ^"]


def test_verdict_lines_carry_their_remarks():
    numerics = {"verified": True, "stand_ins": ["RmsNorm"]}
    assert entry_text(entry(cached=True)) == "PASSED cases/a.yaml (cached)"
    assert entry_text(entry(outcome="skipped", reason="a\nb")) == "SKIPPED cases/a.yaml (a b)"
    assert entry_text(entry(numerics=numerics, warnings=(Problem("old name"),))) == (
        "PASSED cases/a.yaml (numerics verified)\n"
        "  warning: old name\n"
        "  note: shardcase's own maths stood in for RmsNorm"
    )


def test_the_summary_counts_verified_cached_and_missing_cases():
    entries = [
        entry(numerics={"verified": True}, cached=True),
        entry(numerics={"verified": False}, warnings=(Problem("no kernel"),)),
        entry(outcome="crashed"),
    ]
    run = Run("2.10.0", 5, (1, 2), numerics=True, interrupted=True, seconds=1.5)
    assert summary(tally_of(entries), run) == (
        "interrupted: 2 passed, 1 crashed, 2 not run, 1 warning in 1.50 s"
        " (1 verified against one device; 1 cached; partition 1/2; MindSpore 2.10.0)"
    )
    assert "0 verified" in summary(tally_of([entry()]), Run("2.10.0", numerics=True))


def test_hostile_text_reaches_the_terminal_as_text(capsys):
    terminal = Terminal()
    for _ in range(3):
        terminal.show(hostile_entry())
    terminal.finish(Tally(), Run("\x1b[1m\n::error::version"))
    output = capsys.readouterr().out
    assert "Cases to look at" in output
    assert output.replace("\n", "").isprintable()
    assert workflow_commands(output) == []


@settings(max_examples=200)
@given(st.lists(st.text(":#[ \n\r\x1b\u3000\u200be", max_size=8), min_size=5, max_size=5))
def test_no_parts_join_into_a_command(parts):
    file, message, line, fix, id = parts
    problem = Problem(message, Place(file, 1, 3, line), fix)
    stream, sys.stdout = sys.stdout, io.StringIO()
    try:
        Terminal().show(entry(id, "failed", problems=(problem,)))
        echo(message)
        assert workflow_commands(sys.stdout.getvalue()) == []
    finally:
        sys.stdout = stream


def test_a_stream_that_lacks_chinese_gets_escapes(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    monkeypatch.setattr(sys, "stdout", stream)
    Terminal().show(entry("用例.yaml"))
    assert stream.buffer.getvalue() == b"PASSED \\u7528\\u4f8b.yaml\n"


RUN = """
import sys, time
from shardcase.report.contents import Entry, Run
from shardcase.report.reporter import Reporter
from shardcase.verdict.result import Outcome

reporter = Reporter(json=sys.argv[1])
with reporter.running(2):
    reporter.add_entry(Entry("one", "a.yaml", Outcome.PASSED), None)
    sys.stdin.readline()
    reporter.add_entry(Entry("[red]two", "a.yaml", Outcome.FAILED), None)
reporter.finish(Run("2.10.0"))
print(sorted({"rich", "jinja2", "junitparser", "pydantic"} & set(sys.modules)), file=sys.stderr)
"""


def start(tmp_path, stdout):
    return subprocess.Popen(
        [sys.executable, "-c", RUN, tmp_path / "out.json"],
        stdin=subprocess.PIPE,
        stdout=stdout,
        stderr=subprocess.PIPE,
        env={**os.environ, "TERM": "xterm"},
    )


def test_a_pipe_gets_plain_lines_and_no_heavy_import(tmp_path):
    out, err = start(tmp_path, subprocess.PIPE).communicate(b"\n")
    assert out == b"PASSED one\nFAILED [red]two\n\n1 passed, 1 failed (MindSpore 2.10.0)\n"
    assert err == b"[]\n"


def test_a_closed_pipe_does_not_cost_the_report(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    process = start(tmp_path, writer)
    os.close(writer)
    assert process.communicate(b"\n")[1] == b"[]\n"
    assert process.returncode == 0
    assert "[red]two" in (tmp_path / "out.json").read_text()


def test_a_terminal_gets_a_progress_bar_and_its_cursor_back(tmp_path):
    screen, device = pty.openpty()
    process = start(tmp_path, device)
    os.close(device)
    shown = b""
    while b"1/2" not in shown:
        shown += os.read(screen, 4096)
    process.stdin.close()
    while b"MindSpore" not in shown:
        shown += os.read(screen, 4096)
    assert process.wait() == 0
    os.close(screen)
    process.stderr.close()
    assert b"\x1b[31mFAILED\x1b[0m [red]two" in shown
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l")
