"""`shardcase sweep`, as a user calls it."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from shardcase.cli import commands

SEGMENTS = """
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [4, 2], init: [[0, 1], [2, 3], [4, 5], [6, 7]]}
  ids: {shape: [4], dtype: int32, init: [0, 1, 0, 1]}
layers:
  y: {op: UnsortedSegmentMax, args: [x, ids, 2], strategy: [[2, 2], [2]]}
  z: {expr: y + 1}
"""
CHAIN = """
parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
inputs: {x: [4]}
layers:
  y0: {op: Tanh, args: [x]}
""" + "".join(f"  y{n + 1}: {{op: Tanh, args: [y{n}]}}\n" for n in range(11))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("case.yaml").write_text(SEGMENTS)
    Path("chain.yaml").write_text(CHAIN)
    Path("alone.yaml").write_text(CHAIN.replace("semi_auto_parallel", "data_parallel"))


def shardcase(*arguments):
    return CliRunner().invoke(commands, arguments, catch_exceptions=False)


def test_numerics_finds_the_miscompiled_strategy_and_never_lets_it_win():
    arguments = ("sweep", "case.yaml", "--numerics", "-j1", "--json", "found.json")
    result = shardcase(*arguments, "--write", "best.yaml")
    assert result.exit_code == 1, result.output
    assert "4 verified, 0 unverified, 1 wrong" in result.output
    found = json.loads(Path("found.json").read_text())
    assert [trial["strategies"]["y"] for trial in found["wrong"]] == [[[2, 2], [2]]]
    assert [[2, 2], [2]] not in [trial["strategies"]["y"] for trial in found["ranking"]]
    assert "numerics: true" in Path("best.yaml").read_text()

    # With no Python to start, the same sweep can only come from the cache.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("shardcase.run.pool.Pool.ask", None)
        assert shardcase(*arguments).output in result.output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.yaml"], "missing.yaml"),
        (["case.yaml::nope"], "nope"),
        (["case.yaml", "--layer", "yy"], "no layer `yy`; did you mean `y`?"),
        (["case.yaml", "--layer", "z"], "write the `expr` as an `op`"),
        (["case.yaml", "--budget", "0"], "--budget"),
        (["case.yaml", "--budget", "1000000000"], "too large"),
        (["chain.yaml", "--budget", "2", "--no-cache", "--write", "best.yaml"], "too large"),
        (["alone.yaml"], "`data_parallel` mode ignores strategies"),
        (["case.yaml", "--write", "none/best.yaml"], "there is no folder none"),
        (["case.yaml", "--write", "case.yaml"], "Add --force"),
        (["case.yaml", "--json", "case.yaml"], "is a case file"),
    ],
)
def test_bad_input_gets_a_message_and_no_file(arguments, message):
    result = shardcase("sweep", *arguments)
    assert (result.exit_code, message in result.output) == (2, True), result.output
    assert {path.name for path in Path().iterdir()} == {"case.yaml", "chain.yaml", "alone.yaml"}
    assert Path("case.yaml").read_text() == SEGMENTS
