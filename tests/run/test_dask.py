"""A real scheduler and real workers, each a process of its own, all on 127.0.0.1."""

import json
import shutil
import signal
import socket
import sys
from pathlib import Path

import psutil
import pytest

import shardcase

pytest.importorskip("distributed")

LOCAL = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
# Given no host, Dask finds its own address by routing to a public one. It must never get that far.
STAY_LOCAL = """\
import sys

def refuse_other_hosts(event, args):
    if event in ("socket.bind", "socket.connect") and isinstance(args[1], tuple):
        if args[1][0] not in ("127.0.0.1", "::1"):
            raise RuntimeError(f"{event} {args[1]}")

sys.addaudithook(refuse_other_hosts)
"""
ENDLESS = """\
parallel: {parallel_mode: semi_auto_parallel, device_num: 1048576}
inputs: {x: [1048576, 32]}
params: {w: [32, 32]}
step: train
layers:
  y: {op: MatMul, args: [x, w]}
"""


class Dask:
    def __init__(self, project):
        self.project, self.home = project, project.signs
        (self.home / "sitecustomize.py").write_text(STAY_LOCAL)
        shutil.copytree(Path(shardcase.__file__).parent, self.home / "shardcase")
        project.env["PYTHONPATH"] = str(self.home)
        self.file = self.home / "scheduler.json"
        self.started = []
        self._start("scheduler", "--port", "0", ready="Scheduler at")
        project.wait_until(lambda: self.file.exists() and self.file.read_text().endswith("}"))
        self.address = json.loads(self.file.read_text())["address"]

    def start_worker(self, **variables):
        flags = ("--nthreads", "1", "--no-nanny", "--local-directory", self.home)
        return self._start("worker", *flags, ready="Registered to", **variables)

    def _start(self, role, *args, ready, **variables):
        log = self.home / f"{len(self.started)}.log"
        command = [sys.executable, "-m", "dask", role, *LOCAL, "--scheduler-file", self.file, *args]
        with log.open("w") as output:
            env = {**self.project.env, **variables}
            process = psutil.Popen(
                command, cwd=self.project.temporary, env=env, stdout=output, stderr=output
            )
        self.started.append(process)
        self.project.wait_until(lambda: ready in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        return process


@pytest.fixture(scope="module")
def dask(shared_project):
    cluster = Dask(shared_project)
    cluster.workers = [cluster.start_worker(), cluster.start_worker()]
    return cluster


def scratch_folders(project):
    return list(project.temporary.glob("shardcase-*"))


def test_a_lost_worker_changes_no_result(dask):
    project = dask.project
    for number in range(1, 9):
        project.mlp(f"cases/size-{number}", "step: train\n" * (number % 2), hidden=8 * number)
    project.mlp("cases/refused", hidden=30)
    project.mlp("cases/wrong", "expect: {slices: {w1: [1, 1]}}\n")
    project.mlp("cases/numerics", "expect: {numerics: true}\n")
    project.importing("cases/local", "assert 'ONLY_HERE' in os.environ")
    project.write("cases/train.py", "import os\nraise ValueError(os.environ['ONLY_HERE'])\n")
    project.write("cases/script.yaml", "script: train.py\nparallel: {device_num: 2}\n")
    flags = ("cases", "--no-cache", "--allow-import")

    running = project.start_run(*flags, "--scheduler", dask.address, ONLY_HERE="1")
    victim, survivor = dask.workers
    project.wait_until(lambda: running.poll() or len(victim.children(recursive=True)) > 1)
    victim.kill()  # in the middle of a case
    spread = project.finish(running)
    assert spread.status == 1
    (said,) = (line for line in spread.err.splitlines() if not line.startswith("Still working"))
    assert "run on this machine" in said
    assert "ValueError: 1" in spread.cases["cases/script"]["message"]
    local = project.run(*flags, ONLY_HERE="1")

    assert list(local.outcomes.values()).count("passed") == 10
    for cases in (spread.cases, local.cases):
        for case in cases.values():
            del case["seconds"]
    assert spread.cases == local.cases
    assert not survivor.children()
    project.wait_until(lambda: not scratch_folders(project))


def test_a_crash_is_a_result_and_is_not_retried(dask):
    project, worker = dask.project, dask.workers[-1]
    project.write("endless.yaml", ENDLESS)
    running = project.start_run("endless.yaml", "--no-cache", "--scheduler", dask.address)

    def compiling():
        parents = [
            parent for each in dask.workers if each.poll() is None for parent in each.children()
        ]
        return [fork for parent in parents for fork in parent.children() if fork.cpu_times().user]

    project.wait_until(lambda: compiling() or running.poll() is not None)
    [fork] = compiling()
    fork.send_signal(signal.SIGSEGV)
    ran = project.finish(running)
    assert ran.outcomes == {"endless": "crashed"}
    assert "SIGSEGV" in ran.out
    assert worker.poll() is None


def test_a_worker_with_other_code_is_refused(dask, tmp_path):
    project = dask.project
    project.mlp("one")
    shutil.copytree(dask.home / "shardcase", tmp_path / "shardcase")
    with (tmp_path / "shardcase/engine/plan/read_plan.py").open("a") as file:
        file.write("# Another version.\n")
    stranger = dask.start_worker(PYTHONPATH=f"{tmp_path}:{dask.home}")
    ran = project.run("one.yaml", "--scheduler", dask.address)
    stranger.kill()
    assert (ran.status, ran.cases) == (3, {})
    assert "is refused" in ran.err and "Install the same" in ran.err


def test_a_worker_with_another_mindspore_is_refused(dask, tmp_path):
    project = dask.project
    project.mlp("one")
    (tmp_path / "mindspore").mkdir()
    (tmp_path / "mindspore/__init__.py").write_text("__version__ = '2.8.99'")
    stranger = dask.start_worker(PYTHONPATH=f"{tmp_path}:{dask.home}")
    ran = project.run("one.yaml", "--scheduler", dask.address)
    stranger.kill()
    assert ran.status == 3
    assert "it has MindSpore 2.8.99" in ran.err


def test_a_scheduler_that_is_not_there_is_named(project):
    project.mlp("one")
    with socket.socket() as silent:  # ours, so that nothing else can be listening
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        quickly = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"}
        ran = project.run("one.yaml", "--scheduler", address, **quickly)
    assert ran.status == 3
    assert address in ran.err and "Traceback" not in ran.err


def test_a_sweep_ranks_as_a_local_one_does(dask):
    project = dask.project
    project.mlp("swept")
    sweep = ("sweep", "swept.yaml", "--layer", "down", "--no-cache", "--json")
    spread = project.command(*sweep, "spread.json", "--scheduler", dask.address)
    local = project.command(*sweep, "local.json")
    assert (spread.status, local.status) == (0, 0), spread.err
    spread, local = (
        json.loads((project.folder / name).read_text())["ranking"]
        for name in ("spread.json", "local.json")
    )
    assert spread == local != []


def test_a_worker_that_joins_late_is_checked_too(project, tmp_path):
    dask = Dask(project)
    project.mlp("one")
    running = project.start_run("one.yaml", "--scheduler", dask.address)
    assert "Waiting for a worker" in running.stderr.readline()
    (tmp_path / "other/mindspore").mkdir(parents=True)
    (tmp_path / "other/mindspore/__init__.py").write_text("__version__ = '2.8.99'")
    dask.start_worker(PYTHONPATH=f"{tmp_path / 'other'}:{dask.home}")
    ran = project.finish(running)
    assert (ran.status, ran.cases) == (3, {})
    assert "it has MindSpore 2.8.99" in ran.err


def test_a_lost_scheduler_ends_the_run_and_what_had_finished_is_reported(project):
    dask = Dask(project)
    for name in "ac":
        project.mlp(name, "skip: it needs no worker\n")
    project.mlp("b")
    quickly = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "2s"}
    running = project.start_run(".", "--scheduler", dask.address, "--junit", "r.xml", **quickly)
    assert "Waiting for a worker" in running.stderr.readline()
    dask.started[0].kill()
    ran = project.finish(running)
    assert (ran.status, ran.outcomes) == (3, {"a": "skipped", "c": "skipped"})
    assert dask.address in ran.err and "Traceback" not in ran.err
    assert json.loads(project.report.read_text())["interrupted"]
    assert "1 case did not run" in (project.folder / "r.xml").read_text()
