"""Output paths, full disks and locked folders, in every command."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from report.samples import entry, shardcase, write_report

CASE = {
    "format": 1,
    "skip": "it needs no worker",
    "inputs": {"x": [4]},
    "layers": {"y": {"op": "Tanh", "args": ["x"]}},
}


@pytest.fixture(autouse=True)
def files(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    for name in ("a.yaml", "b.yaml", "c.json", "no-suffix"):
        project.write(name, json.dumps(CASE))
    project.write("wide.json", "").write_text(
        json.dumps(CASE | {"cases": {"a": {}}}, indent=2), "utf-16"
    )
    project.write("broken.txt", "not: [a case")
    project.write("shared.yaml", "vars: {n: 4}")
    project.importing("net", "import helpers.maths", "include: [shared.yaml]\n")
    project.write("helpers/maths.py", "from . import deep")
    project.write("helpers/deep.py", "")
    Path("soft").symlink_to("b.yaml")
    Path("hard").hardlink_to("broken.txt")
    Path("dangling").symlink_to("new")
    Path("parts").mkdir()
    write_report(Path("parts/1.json"), [entry("a", "failed")])
    write_report(Path("parts/2.json"), [entry("b")])
    write_report(Path("parts/3.json"), [entry("c")])
    write_report(Path("green.json"), [entry("a")])


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("run c.json --json c.json", "is a case file"),
        ("run --json c.json a.yaml", "is a case file"),
        ("run a.yaml --junit no-suffix", "is a case file"),
        ("run a.yaml --json wide.json", "is a case file"),
        ("run a.yaml --json soft", "is a case file"),
        ("run a.yaml --json new.YML", "the name of a case file"),
        ("run broken.txt --json hard", "is an input"),
        ("run green.json --json parts/../green.json", "is an input"),
        ("run net.yaml --allow-import --json net_module.py", "is a Python file"),
        ("run a.yaml --json new --html dangling", "--json goes to dangling already"),
        ("run a.yaml --html green.json", "is the JSON report"),
        ("merge --json parts/1.json parts/2.json parts/3.json", "like those to be merged"),
        ("merge --json parts/1.json parts/2.json", "like those to be merged"),
        ("merge --json parts/1.json green.json", "like those to be merged"),
        ("merge parts --json parts/1.json", "like those to be merged"),
        ("merge --junit parts/1.json parts/2.json parts/3.json", "is the JSON report"),
        ("merge green.json --html green.json", "would be lost"),
        ("merge green.json --json green.json", "is an input"),
        ("merge parts --json a.yaml", "is a case file"),
        ("sweep a.yaml --json b.yaml", "is a case file"),
        ("sweep a.yaml --json green.json", "is the JSON report"),
        ("sweep a.yaml --write a.yaml --force", "is an input"),
        ("sweep a.yaml --write new --json new", "already"),
        ("sweep net.yaml --allow-import --write shared.yaml --force", "is an input"),
        ("export a.yaml -o b.yaml --force", "is a case file"),
        ("export net.yaml --allow-import -o net_module.py --force", "is an input"),
        ("export net.yaml --allow-import -o helpers/deep.py --force", "is an input"),
    ],
)
def test_no_output_replaces_what_the_user_needs(command, words):
    before = contents()
    ended = shardcase(*command.split())
    assert (ended.exit_code, words in ended.stderr) == (2, True), ended.output
    assert contents() == before


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("run a.yaml c.json --json r.json --junit r.xml --html r.html", 0),
        ("run a.yaml --json /dev/null --junit /dev/null", 0),
        ("merge parts --json parts/all.json --junit r.xml --html r.html", 1),
        ("merge --json all.json parts/2.json", 0),
    ],
)
def test_a_command_replaces_its_own_earlier_output(command, status):
    for name in ("first", "second"):
        write_report(Path("parts/2.json"), [entry(name)])
        assert shardcase(*command.split()).exit_code == status


def test_a_sweep_replaces_its_own_earlier_output(project):
    project.mlp("mlp", "expect: {max_comm_bytes: 0, max_param_bytes: 1}  # measured by --update")
    sweep = "sweep mlp.yaml --layer down --budget 20 -j1 --json s.json --write w.yaml --force"
    assert [shardcase(*sweep.split()).exit_code for _ in range(2)] == [0, 0]


def test_a_merged_report_is_a_part_of_the_next_merge():
    for number in "12":
        shardcase("merge", f"parts/{number}.json", "--json", f"{number}.json")
    assert shardcase("merge", "--json", "1.json", "2.json").exit_code == 2
    for _ in range(2):
        assert shardcase("merge", "--json", "all.json", "1.json", "2.json").exit_code == 1


def test_a_merge_can_be_repeated_with_a_wildcard_that_finds_its_output():
    for _ in range(2):
        parts = map(str, sorted(Path("parts").glob("*.json")))
        assert shardcase("merge", *parts, "--json", "parts/all.json").exit_code == 1
    assert (
        shardcase("merge", "parts/all.json", "parts/2.json", "--json", "parts/all.json").exit_code
        == 2
    )


def in_shell(project, command, before=""):
    line = f"{before} {shlex.quote(sys.executable)} -m shardcase {command}"
    return subprocess.run(line, shell=True, env=project.env, capture_output=True, text=True)


@pytest.mark.parametrize("command", ["schema", "--version", "run a.yaml --json r.json"])
def test_a_full_standard_output_is_an_error(project, command):
    ended = in_shell(project, f"{command} > /dev/full")
    message = "Error: can't write to standard output: No space left on device.\n"
    assert (ended.returncode, ended.stderr) == (2, message)
    assert Path("r.json").exists() == ("r.json" in command)


@pytest.mark.parametrize("command", ["run a.yaml --html", "merge green.json --junit"])
def test_a_full_disk_is_an_error(command):
    ended = shardcase(*command.split(), "/dev/full")
    assert (ended.exit_code, "No space left" in ended.stderr) == (2, True)


def test_dumps_that_do_not_fit_are_not_blamed_on_mindspore(project):
    project.mlp("mlp")
    assert shardcase("explain", "mlp.yaml", "--ir", "ir", "-j1").exit_code == 0
    for dump in Path("ir").rglob("*.ir"):
        dump.unlink()
        dump.symlink_to("/dev/full")
    ended = shardcase("explain", "mlp.yaml", "--ir", "ir", "-j1")
    assert (ended.exit_code, ended.stdout) == (2, "")
    assert "can't write into ir: No space left" in ended.stderr


def test_a_report_on_standard_output_is_added_to_a_log(project):
    log = project.write("log", "earlier\n")
    assert in_shell(project, "merge green.json --junit /dev/stdout >> log").returncode == 0
    assert log.read_text().startswith("earlier\n1 passed") and "<testsuite" in log.read_text()


def test_a_locked_folder_costs_only_its_own_files(project):
    for name in ("cases/a.yaml", "cases/locked/b.yaml", "cases/z.yaml"):
        project.write(name, json.dumps(CASE))
    # Without these capabilities, permissions also hold for root.
    as_a_user = "setpriv --bounding-set -dac_override,-dac_read_search" * (os.getuid() == 0)
    Path("cases/locked").chmod(0)
    try:
        ran = in_shell(project, "run cases cases/locked/b.yaml", as_a_user)
        merged = in_shell(project, "merge parts cases", as_a_user)
    finally:
        Path("cases/locked").chmod(0o700)
    assert (ran.returncode, ran.stderr) == (1, "")
    assert "2 skipped, 2 invalid" in ran.stdout and "the folder can't be read" in ran.stdout
    assert merged.returncode == 2 and "can't read the folder cases/locked" in merged.stderr
