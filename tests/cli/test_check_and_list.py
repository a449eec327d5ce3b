"""`check`, `list` and `schema`, and the examples of the format reference, as a user runs them."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from case.texts import BLOCK, NET
from shardcase.case import json_schema
from shardcase.case.grammar.editor_schema import FileModel
from shardcase.case.grammar.net_keys import CellModel, LayerModel
from shardcase.case.grammar.validate import keys_of
from shardcase.cli import commands

DOCS = Path(__file__).parents[2] / "docs"
REFERENCE = "".join((DOCS / name).read_text("utf-8") for name in ("format.md", "expectations.md"))


@pytest.fixture
def shardcase(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    Path("good.yaml").write_text(NET + "tags: [small]\nmatrix: {n: [1, 2, 3]}\n")
    Path("bad.yaml").write_text(NET + "stepp: train\nmatrix: {n: [1, 2]}\n")
    Path("blocks.yaml").write_text(BLOCK)
    return lambda *words: CliRunner().invoke(commands, words, catch_exceptions=False)


def test_check_shows_a_shared_mistake_once(shardcase):
    result = shardcase("check", ".")
    assert (result.exit_code, result.stdout) == (
        1,
        "INVALID bad.yaml[n=1]\n"
        "  bad.yaml:5:1  unknown key `stepp`\n"
        "    5 | stepp: train\n"
        "      | ^\n"
        "  did you mean `step`?\n"
        "\n"
        "3 valid, 2 invalid\n",
    )


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["check", "good.yaml"], 0),
        (["check", "blocks.yaml"], 0),
        (["check", "none.yaml"], 2),
        (["check", "empty"], 2),
        (["list", "good.yaml::none"], 2),
        (["list", "good.yaml", "-k", "none"], 2),
        (["list", "good.yaml", "-k", "a and"], 2),
        (["list", "good.yaml", "--partition", "1/1000"], 0),
    ],
)
def test_exit_status(shardcase, words, status):
    Path("empty").mkdir()
    assert shardcase(*words).exit_code == status


def test_only_strict_fails_on_a_warning(shardcase):
    Path("idle.yaml").write_text(NET.replace("8}", "8, search_mode: sharding_propagation}"))
    assert [shardcase("check", "idle.yaml", *flag).exit_code for flag in ([], ["--strict"])] == [
        0,
        1,
    ]


def test_check_annotates_on_github(shardcase, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    assert "::error file=bad.yaml,line=5,col=1," in shardcase("check", "bad.yaml").stdout


def test_list_keeps_mistakes_out_of_its_ids(shardcase):
    result = shardcase("list", ".", "-k", "n=1")
    assert (result.exit_code, result.stdout) == (1, "bad.yaml[n=1]\ngood.yaml[n=1]\n")
    assert "unknown key `stepp`" in result.stderr


def test_partitions_divide_the_list(shardcase):
    parts = [shardcase("list", ".", "--tag", "small", "--partition", f"{i}/2") for i in (1, 2)]
    listed = sorted(line for part in parts for line in part.stdout.split())
    assert listed == [f"good.yaml[n={n}]" for n in (1, 2, 3)]


def test_schema(shardcase):
    assert json.loads(shardcase("schema").stdout) == json_schema()


def test_check_imports_nothing_heavy(shardcase):
    command = [sys.executable, "-X", "importtime", "-m", "shardcase", "check", "good.yaml"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "pydantic" in imported
    assert not {"mindspore", "numpy", "rich", "jinja2"} & set(imported)


def test_the_reference_names_every_key():
    keys = {key for model in (FileModel, CellModel, LayerModel) for key in keys_of(model)}
    assert [key for key in keys if not re.search(f"`{key}[`:]", REFERENCE)] == []


def test_every_example_of_the_reference_passes(tmp_path):
    examples = re.findall(r"^```yaml\n(.*?)^```", REFERENCE, re.DOTALL | re.MULTILINE)
    for number, text in enumerate(examples, 1):
        (tmp_path / f"example-{number}.yaml").write_text(text, encoding="utf-8")
    flags = ["--strict", "--no-cache", "-j", "1", "--json", "report.json"]
    command = [sys.executable, "-m", "shardcase", "run", ".", *flags]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    cases = json.loads((tmp_path / "report.json").read_text())["cases"]
    assert {case["outcome"] for case in cases} == {"passed"}
    assert len({case["file"] for case in cases}) == len(examples) > 10
