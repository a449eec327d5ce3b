import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from click.testing import CliRunner

from shardcase.cli import commands

SKIPPED = "skip: not now\n"


@pytest.fixture
def invoke(project, monkeypatch):
    """In this process, for commands that end before they need a worker."""
    monkeypatch.chdir(project.folder)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    return lambda *args: CliRunner().invoke(commands, list(map(str, args)), catch_exceptions=False)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ([], "PATH"),
        (["b.yaml"], "b.yaml"),
        (["a.yaml::nobody"], "nobody"),
        (["empty"], "no case found"),
        (["a.yaml", "-k", "nothing"], "no case found"),
        (["a.yaml", "--tag", "nothing"], "no case found"),
        (["a.yaml", "-k", "a and"], "-k"),
        (["a.yaml", "-j", "0"], "--jobs"),
        (["a.yaml", "--timeout", "0"], "seconds above 0"),
        (["a.yaml", "--timeout", "nan"], "seconds above 0"),
        (["a.yaml", "--memory-limit", "lots"], "16G"),
        (["a.yaml", "--partition", "0/2"], "1/4"),
        (["a.yaml", "--partition", "3/2"], "1/4"),
        (["a.yaml", "--json", "missing/out.json"], "no folder missing"),
        (["a.yaml", "--junit", "a.yaml/out.xml"], "can't write"),
        (["a.yaml", "--html", "empty"], "directory"),
        (["a.yaml", "--json", "/proc/out.json"], "can't write"),
        (["a.yaml", "--json", "x" * 300], "can't write"),
        (["a.yaml", "--json", "a.yaml"], "case file"),
        (["a.yaml", "--json", "out", "--junit", "out"], "already"),
    ],
)
def test_wrong_usage_is_refused_before_the_run(project, invoke, args, words):
    project.mlp("a")
    (project.folder / "empty").mkdir()
    ended = invoke("run", *args)
    assert ended.exit_code == 2
    assert words in ended.stderr
    assert ended.stdout == ""
    assert project.files() == {"a.yaml", "empty"}


def test_an_unknown_command_gets_a_suggestion(invoke):
    assert "`run`" in invoke("rnu").stderr
    assert "shardcase run cases/a.yaml" in invoke("cases/a.yaml").stderr


def test_partitions_are_disjoint_and_complete_and_may_be_empty(project, invoke):
    for name in "abc":
        project.mlp(name, SKIPPED)
    parts = [invoke("run", ".", "--partition", f"{number}/5") for number in range(1, 6)]
    assert [part.exit_code for part in parts] == [0] * 5
    lines = [line.split() for part in parts for line in part.stdout.splitlines()]
    ids = [words[1] for words in lines if words[:1] == ["SKIPPED"]]
    assert sorted(ids) == ["a.yaml", "b.yaml", "c.yaml"]


def test_a_long_run_is_streamed_in_order(project, invoke, monkeypatch):
    monkeypatch.setattr("shardcase.cli.run._READ_AHEAD", 5)
    monkeypatch.setattr("shardcase.run.session._AHEAD", 3)
    project.mlp("a", f"{SKIPPED}matrix: {{n: {list(range(1, 31))}}}\n", hidden="8*$n")
    lines = invoke("run", ".").stdout.splitlines()
    assert [line.split()[1] for line in lines[:30]] == [f"a.yaml[n={n}]" for n in range(1, 31)]


def test_exitfirst_stops_at_the_same_case_whatever_runs_beside_it(project):
    project.mlp("a")
    project.mlp("b", "step: train\nexpect: {collectives: {Broadcast: 9}}\n")
    project.write("c.yaml", "nonsense: 1")
    project.importing("d", "time.sleep(1000)")
    ran = project.run(".", "-x", "-j", "4", "--allow-import")
    assert (ran.status, ran.outcomes) == (1, {"a": "passed", "b": "failed"})
    assert "2 not run" in ran.out
    assert not project.processes()


def test_the_log_is_shown_when_asked_for(project):
    project.mlp("refused", "expect: {error: divisible}\n", hidden=30)
    ran = project.run(".", "-v")
    assert ran.status == 0
    assert "[ERROR] PARALLEL" in ran.out


def test_update_writes_what_was_measured_and_reports_the_file_as_it_then_stands(project):
    wrong = project.mlp("wrong", "expect:\n  slices: {w1: [1, 1]}  # mine\n")
    refused = project.mlp("refused", hidden=30)
    before = refused.read_text()
    ran = project.run(".", "--update")
    assert ran.outcomes == {"refused": "failed", "wrong": "passed"}
    assert "Updated the expectations of wrong.yaml" in ran.out
    assert "w1: [32, 8]" in wrong.read_text() and "# mine" in wrong.read_text()
    assert refused.read_text() == before


def test_init_writes_a_case_that_passes_and_overwrites_nothing(project, invoke):
    assert invoke("init").exit_code == 0
    assert set(project.run("cases").outcomes.values()) == {"passed"}
    assert invoke("init").exit_code == 0
    mine = project.write("cases/mlp.yaml", "# mine")
    assert invoke("init").exit_code == 2
    assert mine.read_text() == "# mine"
    assert invoke("init", "cases/mlp.yaml/below").exit_code == 2


def environment(folder, mindspore=None):
    """A bare virtual environment. `mindspore` is the text of a package of that name."""
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/*/site-packages")
    if mindspore is not None:
        for name, text in {"mindspore": mindspore, "numpy": "__version__ = '1.26.4'"}.items():
            (packages / name).mkdir()
            (packages / name / "__init__.py").write_text(text)
    return packages


def test_doctor_proves_another_environment_that_has_only_mindspore(project, tmp_path):
    packages = environment(tmp_path / "env")
    ours = ("shardcase", "pydantic", "click", "yaml", "rich")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if entry.suffix != ".pth" and not entry.name.startswith(ours):
            (packages / entry.name).symlink_to(entry)
    ran = project.command("doctor", "--python", tmp_path / "env/bin/python")
    assert ran.status == 0
    assert str(packages / "mindspore") in ran.out
    assert ran.out.count("\nok ") == 3


@pytest.mark.parametrize("command", [["run", "."], ["doctor"]], ids=lambda words: words[0])
@pytest.mark.parametrize(
    ("mindspore", "words"),
    [
        (None, "MindSpore is not installed"),
        ("__version__ = '2.0.0'", "2.0.0 is not supported"),
        ("__version__ = '3.1.0'", "can't import MindSpore"),
        ("__version__ = '2.10.0'\nraise ImportError('libgomp is missing')", "libgomp is missing"),
        ("__version__ = '2.10.0'\nimport ctypes; ctypes.string_at(0)", "SIGSEGV"),
    ],
    ids=["absent", "old", "new", "broken", "crashing"],
)
def test_an_unusable_mindspore_is_status_3(project, invoke, tmp_path, command, mindspore, words):
    project.mlp("a")
    environment(tmp_path / "env", mindspore)
    ended = invoke(*command, "--python", tmp_path / "env")
    assert ended.exit_code == 3
    assert words in ended.stderr
    assert "pip install" in ended.stderr


@pytest.mark.parametrize("python", ["no/such/python", "/bin/true", "a.yaml"])
def test_a_python_that_is_none_is_status_3(project, invoke, python):
    project.mlp("a")
    ended = invoke("run", ".", "--python", python)
    assert ended.exit_code == 3
    assert python in ended.stderr


def test_another_platform_is_status_3(project, invoke, monkeypatch):
    project.mlp("a")
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    ended = invoke("run", ".")
    assert ended.exit_code == 3
    assert "Linux on x86-64" in ended.stderr


def test_the_package_is_cheap_to_import():
    code = "import sys, shardcase; print([name for name in sys.modules if 'shardcase.' in name])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
