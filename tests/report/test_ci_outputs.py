import json
import os
import re
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from report.samples import entry, hostile_entry, shardcase, workflow_commands
from shardcase.problem import Place, Problem
from shardcase.report.contents import Report, ReportError, Run
from shardcase.report.junit import junit_text
from shardcase.report.reporter import Reporter
from shardcase.verdict.result import Outcome

ROOT = Path(__file__).parents[2]


def junit(entries, **run):
    return ElementTree.fromstring(junit_text(Report(Run("2.10.0", **run), entries)))


def report(entries, **outputs):
    reporter = Reporter(**outputs)
    for each in entries:
        reporter.add_entry(each, None)
    reporter.finish(Run("2.10.0"))


@pytest.fixture
def step_summary(monkeypatch, tmp_path):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    return tmp_path / "summary.md"


def test_junit_shows_no_bad_outcome_as_green():
    root = junit([entry(f"a.yaml::{outcome}", outcome) for outcome in Outcome])
    assert {test.get("name")[8:]: [x.tag for x in test] for test in root.iter("testcase")} == {
        "passed": [],
        "skipped": ["skipped"],
        "xfailed": ["skipped"],
        "failed": ["failure"],
        "xpassed": ["failure"],
        "invalid": ["error"],
        "unverified": ["error"],
        "crashed": ["error"],
        "timeout": ["error"],
    }
    for element in (root, root.find("testsuite")):
        counts = [element.get(key) for key in ("tests", "failures", "errors", "skipped")]
        assert counts == ["9", "2", "4", "2"]


def test_junit_is_well_formed_whatever_the_text():
    huge = entry("b.yaml", "crashed", problems=(Problem("x", details=("line\n" * 100_000,)),))
    attachment = entry("c.yaml", log=("[[ATTACHMENT|/etc/passwd]]",))
    root = junit([hostile_entry(), huge, attachment])
    assert "</script><img src=x>" in root.find(".//failure").text
    assert len(root.find(".//error").text) < 101_000
    assert "[[ATTACHMENT|" not in root.find(".//system-err").text


def test_junit_names_are_unique():
    root = junit([entry("a::\x01"), entry("a::\\x01")])
    assert len({test.get("name") for test in root.iter("testcase")}) == 2


def test_junit_of_an_interrupted_run_is_red():
    root = junit([entry()], selected=3, interrupted=True)
    assert root.get("errors") == "1"
    assert "2 cases did not run" in root.find(".//error").text


def test_junit_of_an_empty_partition():
    assert junit([]).get("tests") == "0"


def test_an_annotation_stands_on_the_yaml_line(step_summary, capsys, monkeypatch, tmp_path):
    (tmp_path / "sub").mkdir()
    monkeypatch.chdir(tmp_path / "sub")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path))
    problem = Problem("100% wrong", Place("a,b.yaml", 9, 57, "x"), "try 2")
    warned = entry("c.yaml", warnings=(Problem("old name"),))
    report([entry("a,b.yaml::wide", "failed", problems=(problem,)), warned, entry()])
    assert workflow_commands(capsys.readouterr().out) == [
        "::error file=sub/a%2Cb.yaml,line=9,col=57,title=FAILED a%2Cb.yaml%3A%3Awide"
        "::100%25 wrong%0Atry 2",
        "::warning file=sub/c.yaml,title=c.yaml::old name",
    ]
    assert "| passed | 2 |\n| failed | 1 |" in step_summary.read_text()


def test_a_case_cannot_forge_a_command(step_summary, capsys):
    report([hostile_entry()])
    commands = workflow_commands(capsys.readouterr().out)
    assert [line.split()[0] for line in commands] == ["::error"] * 3 + ["::warning"]
    for line in commands:
        properties, _, message = line[2:].partition("::")
        keys = [pair.partition("=")[0] for pair in properties.split(" ", 1)[1].split(",")]
        assert keys in (["file", "line", "col", "title"], ["file", "title"])
        assert "##[" not in line
        assert workflow_commands(message.replace("%0A", "\n")) == []


def test_the_step_summary_is_appended_fenced_and_within_the_limit(step_summary):
    step_summary.write_text("earlier\n")
    long = [entry(f"a::{n}", "failed", problems=(Problem("层" * 3000),)) for n in range(200)]
    report([hostile_entry(), *long])
    text = step_summary.read_text()
    assert text.startswith("earlier\n")
    assert "<img" in text.split("````")[1]
    assert "<img" not in "".join(text.split("````")[::2])
    assert step_summary.stat().st_size < 1 << 20
    assert "more cases" in text


def test_nothing_is_said_to_github_elsewhere(capsys):
    report([entry(outcome="failed")])
    assert workflow_commands(capsys.readouterr().out) == []


def test_a_failed_write_keeps_the_old_report_and_spares_the_others(tmp_path, monkeypatch):
    (tmp_path / "out.json").write_text("old")
    replace = Path.replace

    def full_disk(self, target):
        if target.name == "out.json":
            raise OSError(28, os.strerror(28))
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", full_disk)
    with pytest.raises(ReportError, match=r"can't write .*out\.json: No space left"):
        report([entry()], json=tmp_path / "out.json", junit=tmp_path / "out.xml")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.json", "out.xml"]
    assert (tmp_path / "out.json").read_text() == "old"


def test_matrix_is_partitions_times_versions():
    result = shardcase("matrix", "-n", 2, "--mindspore", "2.7.0,2.10", "--mindspore", "2.7.0")
    assert result.output.count("\n") == 1
    assert [(x["mindspore"], x["partition"]) for x in json.loads(result.output)["include"]] == [
        ("2.7.0", "1/2"),
        ("2.7.0", "2/2"),
        ("2.10", "1/2"),
        ("2.10", "2/2"),
    ]


def test_matrix_counts_the_cases(tmp_path):
    (tmp_path / "a.yaml").write_text(
        "matrix: {n: [1, 2, 3, 4, 5]}\ninputs: {x: [$n]}\nlayers: {y: {op: ReLU, args: [x]}}\n"
    )
    jobs = json.loads(shardcase("matrix", tmp_path, "--cases-per-job", 2).output)["include"]
    assert [job["partition"] for job in jobs] == ["1/3", "2/3", "3/3"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-n", 129, "--mindspore", "2.7,2.8"], "256 at most. Use --partitions 128"),
        (["-n", 0], "--partitions"),
        (["--mindspore", "2.1"], "not supported"),
        (["--mindspore", "2.7.0;id"], "is no version"),
        (["--mindspore", ""], "give a version"),
    ],
)
def test_matrix_refuses(arguments, message):
    result = shardcase("matrix", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_the_pre_commit_hooks_check_case_files(tmp_path):
    (tmp_path / "bad.yaml").write_text("layrs: {}\n")
    (tmp_path / "only-vars.yaml").write_text("vars: {hidden: 8}\n")
    for hook in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text()):
        program, *arguments = hook["entry"].split()
        assert program == "shardcase"
        assert shardcase(*arguments, tmp_path / "bad.yaml").exit_code == 1
        assert shardcase(*arguments, tmp_path / "only-vars.yaml").exit_code == 0


def test_the_gitlab_example_runs(tmp_path, monkeypatch):
    page = (ROOT / "docs/ci.md").read_text(encoding="utf-8")
    jobs = yaml.safe_load(re.search(r"## GitLab\s+```yaml\n(.*?)```", page, re.DOTALL)[1])
    monkeypatch.chdir(tmp_path)
    for folder in ("cases", "parts"):
        (tmp_path / folder).mkdir()
    (tmp_path / "cases/a.yaml").write_text(
        "matrix: {n: [1, 2, 3, 4, 5, 6, 7, 8, 9]}\nskip: not now\n"
        "inputs: {x: [$n]}\nlayers: {y: {op: ReLU, args: [x]}}\n"
    )

    def status(job):
        return shardcase(*shlex.split(os.path.expandvars(jobs[job]["script"][-1]))[1:]).exit_code

    monkeypatch.setenv("CI_NODE_TOTAL", str(jobs["cases"]["parallel"]))
    for index in range(1, jobs["cases"]["parallel"] + 1):
        assert status("report") == 2
        monkeypatch.setenv("CI_NODE_INDEX", str(index))
        assert status("cases") == 0
    assert status("report") == 0
    assert ElementTree.parse("junit.xml").getroot().get("skipped") == "9"
    assert "not now" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("command", ["run", "check", "list", "explain"])
def test_no_command_lets_a_file_name_forge_a_workflow_command(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("::error::a.yaml", "b\n::error::b.yaml", "##[error]c\x1b[2J.yaml"):
        (tmp_path / name).write_text('"d\\n::error::d": 1\n')
    for path in (".", "gone##[error]\x1b[2J.yaml"):
        output = shardcase(command, path).output
        assert "error" in output
        assert workflow_commands(output) == []
        assert "\x1b" not in output
