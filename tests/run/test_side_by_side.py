"""The ranks of one case compile side by side, within the machine's memory."""

import threading
from pathlib import Path

import pytest

from projects import MLP
from shardcase.case import load_text
from shardcase.cli.progress import status_text
from shardcase.run import Options, Session, machine, permits
from shardcase.run.errand import Errand

# Each rank leaves a sign when it starts. `wait_for` blocks until another rank has left its own.
SIGNS = """
import os, time
from pathlib import Path

RANK, SIGNS = int(os.environ["RANK_ID"]), Path(os.environ["SIGNS"])
with (SIGNS / str(RANK)).open("a") as sign:
    sign.write("started\\n")

def wait_for(name):
    while not (SIGNS / str(name)).exists():
        time.sleep(0.02)
"""
PIPELINE = """
import mindspore as ms
from mindspore import nn, ops

@ops.constexpr
def after_the_other_stage_began():
    wait_for(2)
    return 1.0

class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Dense(4, 4, has_bias=False), nn.Dense(4, 4, has_bias=False)
        self.first.pipeline_stage, self.second.pipeline_stage = 0, 1

    def construct(self, x):
        return self.second(self.first(x)) * after_the_other_stage_began()

ms.set_context(mode=ms.GRAPH_MODE)
ms.communication.init()
ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", pipeline_stages=2, full_batch=True)
Net()(ms.Tensor([[1.0] * 4] * 4))
"""


@pytest.fixture(scope="module")
def two_workers():
    with Session(Options(jobs=2, cache=None, timeout=120)) as session:
        yield session


@pytest.fixture
def judge_script(two_workers, tmp_path):
    def judge_script(code, ranks=None, more=""):
        (tmp_path / "train.py").write_text(SIGNS + code)
        chosen = f", global_rank: {ranks}" if ranks else ""
        text = f"script: {{file: train.py, env: {{SIGNS: '{tmp_path}'}}}}\n{more}\n"
        text += f"parallel: {{device_num: 4{chosen}}}\n"
        [case] = load_text(text, str(tmp_path / "case.yaml"), allow_import=True)
        return two_workers.judge(case)

    return judge_script


def test_the_other_stages_start_while_rank_0_compiles(judge_script):
    result = judge_script(PIPELINE, more="expect: {slices: {frist.weight: [4, 4]}}")
    assert [plan.rank for plan in result.plans] == [0, 2]
    assert result.outcome == "invalid"
    assert result.problems[0].fix == "did you mean `first.weight`?"


def test_the_first_rank_without_a_plan_ends_the_others(judge_script, two_workers):
    result = judge_script("wait_for(1 if RANK == 0 else 'never')\n1 / 0", [0, 1, 2, 3])
    [problem] = result.problems
    assert problem.message == "the script raised an exception: ZeroDivisionError: division by zero"
    assert (result.outcome, problem.place.text) == ("failed", "1 / 0")
    assert judge_script("wait_for(3)\n1 / 0", [0, 3]).outcome == "failed"  # both workers are free


def test_the_newest_job_gives_way_when_memory_is_short(judge_script, tmp_path, monkeypatch):
    monkeypatch.setattr(permits, "is_short_of_memory", lambda: (tmp_path / "both").exists())
    code = """
wait_for(1 - RANK)
(SIGNS / f"pid-{RANK}").write_text(str(os.getpid()))
wait_for(f"pid-{1 - RANK}")
if not (SIGNS / "both").exists() or not (SIGNS / "one ended").exists():
    time.sleep(0.1)
    other = Path("/proc", (SIGNS / f"pid-{1 - RANK}").read_text())
    (SIGNS / "both").touch()
    while other.exists():
        time.sleep(0.02)
    (SIGNS / "one ended").touch()
(SIGNS / "2").touch()
"""
    result = judge_script(code + PIPELINE, [0, 1])
    assert (result.outcome, len(result.plans)) == ("passed", 2)
    starts = [(tmp_path / name).read_text().count("started") for name in "01"]
    assert sorted(starts) == [1, 2]


@pytest.mark.parametrize("hidden", [64, 30], ids=["accepted", "refused"])
def test_ranks_of_a_net_get_the_same_result_on_any_number_of_workers(two_workers, session, hidden):
    [case] = load_text(MLP.format(hidden=hidden).replace("8}", "8, global_rank: [1, 4, 6]}", 1))
    split, whole = two_workers.judge(case), session.judge(case)
    assert (split.plans, split.problems) == (whole.plans, whole.problems)
    assert len(split.plans) == (3 if hidden == 64 else 0)


def test_after_giving_way_a_job_waits_for_a_large_one_to_end():
    three, running = permits.Permits(3), threading.Event()

    def ask_again():
        with three.take(first=True):
            running.set()

    with three.take() as oldest:
        oldest.peak = 5 << 30
        assert not three.is_newest_of_several(oldest)
        with pytest.raises(permits.GaveWay), three.take():
            raise permits.GaveWay
        assert three.free == 0
        (thread := threading.Thread(target=ask_again)).start()
        assert not running.wait(0.05)
    thread.join()
    assert (running.is_set(), three.free) == (True, 3)


@pytest.mark.parametrize(
    ("available", "limit", "used", "cached", "short"),
    [
        (8000, "max", 0, 0, False),
        (900, "max", 0, 0, True),
        (8000, 4000, 3900, 0, True),
        (8000, 4000, 3900, 1000, False),
    ],
)
def test_memory_is_short_by_the_machine_or_a_control_group(
    tmp_path, monkeypatch, available, limit, used, cached, short
):
    files = {
        "meminfo": f"MemTotal: {16000 << 10} kB\nMemAvailable:   {available << 10} kB\n",
        "own": "0::/job/step\n",
        "job/memory.max": limit if limit == "max" else limit << 20,
        "job/memory.current": used << 20,
        "job/memory.stat": f"active_file 0\ninactive_file {cached << 20}\n",
    }
    (tmp_path / "job").mkdir()
    for name, text in files.items():
        Path(tmp_path, name).write_text(str(text))
    for name, path in (("_MEMINFO", "meminfo"), ("_OWN_CGROUP", "own"), ("_CGROUPS", "")):
        monkeypatch.setattr(machine, name, tmp_path / path)
    assert machine.is_short_of_memory() == short


def test_code_gets_higher_limits_unless_the_user_chose_them():
    assert Options().limits(for_code=False) == (300, 8 << 30)
    assert Options().limits(for_code=True) == (1800, 16 << 30)
    assert Options(timeout=300, memory_limit=8 << 30).limits(for_code=True) == (300, 8 << 30)


def test_the_progress_line_names_the_long_jobs():
    running, waiting = Errand("train.py, rank 0"), Errand("train.py, rank 4")
    running.started, running.phase = 100, "compiling"
    assert status_text([running, waiting], 102, least_seconds=3) == ""
    line = "train.py, rank 0 (compiling, 1:05); 1 more to finish"
    assert status_text([running, waiting], 165, least_seconds=3) == line
