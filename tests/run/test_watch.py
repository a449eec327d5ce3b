import signal
import threading

import pytest
from click.testing import CliRunner

from shardcase.cli import commands
from shardcase.run import Session
from shardcase.run.watch import Watcher

BLOCK = """\
vars: {{split: {split}}}
"""
CASE = """\
include: ../shared/sizes.yaml
parallel: {parallel_mode: semi_auto_parallel, device_num: 8}
inputs: {x: [16, 32]}
params: {w: [32, 64]}
layers:
  y: {op: MatMul, args: [x, w], strategy: [[1, 1], [1, $split]]}
expect: {slices: {w: [32, 8]}}
"""


def test_each_save_runs_the_cases_that_it_touches(project):
    project.write("shared/sizes.yaml", BLOCK.format(split=8))
    project.write("cases/including.yaml", CASE)
    project.mlp("cases/other")
    project.write("cases/net.py", "")
    project.write("cases/own.yaml", "inputs: {x: [4]}\nlayers: {y: {import: 'net:N', args: [x]}}")
    process = project.start("run", "cases", "--watch", "--allow-import")
    guard = threading.Timer(120, process.kill)
    guard.start()

    def next_round():
        verdicts = []
        for line in process.stdout:
            if line.startswith("Watching"):
                return verdicts
            if line.split(" ")[0].isupper():
                verdicts.append(" ".join(line.split()[:2]).replace("cases/", ""))
        raise AssertionError(process.stderr.read())

    try:
        assert next_round() == ["PASSED including.yaml", "PASSED other.yaml", "INVALID own.yaml"]
        project.write("shared/sizes.yaml", BLOCK.format(split=4))
        assert next_round() == ["FAILED including.yaml"]
        project.write("cases/other.yaml", "layers: [")
        assert next_round() == ["INVALID other.yaml"]
        (project.folder / "cases/other.yaml").unlink()
        project.mlp("cases/deep/new")
        assert next_round() == ["PASSED deep/new.yaml"]
        project.write("cases/net.py", "from mindspore.nn import ReLU as N")
        assert next_round() == ["PASSED own.yaml"]
    finally:
        guard.cancel()
    process.send_signal(signal.SIGINT)
    ran = project.finish(process)
    assert (ran.status, "Traceback" in ran.err) == (130, False)
    project.wait_until_nothing_is_left()


def test_a_signal_just_after_the_last_result_ends_it(tmp_path, monkeypatch):
    (tmp_path / "case.yaml").write_text("layers: [")
    monkeypatch.setattr(Session, "warm_up", lambda _: None)
    monkeypatch.setattr(Watcher, "wait", lambda _: pytest.fail("it went on watching"))
    run = Session.run

    def run_and_signal(*args):
        yield from run(*args)
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(Session, "run", run_and_signal)
    result = CliRunner().invoke(commands, ["run", "--watch", "--no-cache", str(tmp_path)])
    assert result.exit_code == 130
