"""A config can name Python code, so only `--allow-import` or naming the config lets it run."""

import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from shardcase.cli import commands

CONFIG = Path(__file__).parents[2] / "cases/mindformers/configs/dense.yaml"
OWN_OPTIMIZER = "optimizer: {type: Own, auto_register: own.Own}\n"


@pytest.fixture(autouse=True)
def trace(tmp_path, monkeypatch):
    """The file that the config's module writes when it is imported."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(CONFIG, "dense.yaml")
    Path("config.yaml").write_text(f"base_config: dense.yaml\n{OWN_OPTIMIZER}")
    trace = tmp_path / "trace"
    Path("own.py").write_text(f"open({str(trace)!r}, 'w').close()\nraise ValueError('imported')\n")
    return trace


def run(*words):
    return CliRunner().invoke(commands, ["run", *words, "--no-cache", "-j", "1"])


@pytest.mark.parametrize("subject", ["mindformers: config.yaml", "script: own.py", "layers: {}"])
@pytest.mark.parametrize("path", ["case.yaml", "."])
def test_a_case_file_with_the_keys_of_a_config_is_not_trusted_as_one(trace, subject, path):
    keys = f"base_config: config.yaml\n{subject}\nparallel: {{device_num: 4}}\n"
    Path("case.yaml").write_text(keys)
    result = run(path)
    assert "INVALID case.yaml" in result.output and "1 invalid in" in result.output
    assert "base_config" in result.output  # a key that no case has
    assert not trace.exists()


def test_the_module_of_a_config_runs_only_with_the_flag(trace, mindformers_python):
    Path("case.yaml").write_text("mindformers: config.yaml\n")
    assert "pass --allow-import" in run(".", "--python", mindformers_python).output
    assert not trace.exists()
    assert "imported" in run(".", "--python", mindformers_python, "--allow-import").output
    assert trace.exists()
