"""What a newcomer types by mistake gets advice that works."""

import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from shardcase.cli import commands


@pytest.fixture
def shardcase(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.py").touch()
    Path("scripts").mkdir()
    Path("scripts/train.py").touch()

    def invoke(line):
        return CliRunner().invoke(commands, shlex.split(line), catch_exceptions=False)

    invoke("init")
    return invoke


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("help", "`shardcase --help`"),
        ("version", "`shardcase --version`"),
        ("cases", "shardcase run cases"),
        ("run train.py --devices 8 --lr=0.1", "train.py go last, after `--`: ... -- --lr ..."),
        ("explain --epochs 3 train.py", "train.py go last, after `--`: ... -- --epochs ..."),
        ("run scripts", "name the file itself"),
        ("check scripts", "name the file itself"),
        ("run train.py --device 8", "Did you mean"),
        ("run train.py --devices 0", "not a whole number of 1 or more"),
        ("run train.py --devices eight", "not a whole number of 1 or more"),
        ("run cases -j 10000", "the limit is 9,999"),
    ],
)
def test_wrong_usage_says_what_to_type(shardcase, line, advice):
    ended = shardcase(line)
    assert ended.exit_code == 2
    assert advice in ended.stderr


@pytest.mark.parametrize("line", ["run cases --lr 1", "import train.py --lr 1"])
def test_only_a_script_that_is_run_has_options_of_its_own(shardcase, line):
    ended = shardcase(line)
    assert "No such option" in ended.stderr
    assert "after `--`" not in ended.stderr


@pytest.mark.parametrize(
    "path", ["cases/mlp", "case/mlp.yaml", "Cases/mlp.yml", r"cases\mlp.yaml", r".\cases\mlp::a"]
)
def test_a_misspelt_path_gets_the_right_one(shardcase, path):
    assert "did you mean `cases/mlp.yaml`?" in shardcase(f"check '{path}'").stderr


def test_a_path_that_is_like_no_other_gets_no_guess(shardcase):
    assert shardcase("check case/zoo").stderr == "Error: there is no file or folder `case/zoo`\n"
