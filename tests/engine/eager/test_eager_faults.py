import signal

import pytest


def said(result, tmp_path):
    (problem,) = result.problems
    lines = (problem.message, *problem.details)
    return [line.replace(f"{tmp_path}/", "") for line in lines]


def test_a_deadlock_shows_the_line_of_each_rank(on_ranks, tmp_path):
    code = """
        if rank < 2:
            dist.all_reduce(x)
        elif rank == 2:
            handle = dist.irecv(x, 0)
            handle.wait()
    """
    result = on_ranks(code, 4)
    assert (result.outcome, result.problems[0].place.line) == ("failed", 8)
    assert said(result, tmp_path) == [
        "the ranks wait for each other forever",
        "ranks 0, 1: train.py:8, at AllReduce with float32 [4, 2], op sum, in the group of "
        "ranks 0-3, waiting for ranks 2, 3",
        "rank 2: train.py:10, at Receive with float32 [4, 2], in the group of ranks 0-3, "
        "waiting at train.py:11 for rank 0",
        "rank 3: at the end of the code",
    ]


@pytest.mark.parametrize(
    "code",
    [
        "dist.send(x, 1 - rank); dist.recv(x, 1 - rank)",
        "dist.isend(x, 1) if rank == 0 else None",
        "dist.all_reduce(x, group=dist.new_group([0, 1]) if rank else None)",
    ],
)
def test_ranks_that_would_hang_on_devices_fail(on_ranks, code):
    result = on_ranks(code)
    assert (result.outcome, result.problems[0].message) == (
        "failed",
        "the ranks wait for each other forever",
    )


def test_a_rank_that_still_runs_does_not_hide_a_deadlock(on_ranks):
    result = on_ranks("time.sleep(1000) if rank == 2 else dist.recv(x, 1 - rank)", 3)
    assert result.outcome == "failed"


@pytest.mark.parametrize(
    ("code", "of_rank_1"),
    [
        ("dist.broadcast(x, 0) if rank else dist.all_reduce(x)", "Broadcast with"),
        ("dist.all_reduce(x.reshape(2, 4) if rank else x)", "float32 [2, 4]"),
        ("dist.all_reduce(x.astype(ms.bfloat16) if rank else x.half())", "bfloat16 [4, 2]"),
        ("dist.broadcast(x, rank)", "root_rank 1"),
        ("dist.recv(x[:2], 0) if rank else dist.send(x, 1)", "Receive with float32 [2, 2]"),
        ("dist.all_to_all_single(x * 0, x, [1, 3], [1, 3])", "sends [2, 6], receives [2, 6]"),
    ],
)
def test_ranks_that_disagree_fail(on_ranks, tmp_path, code, of_rank_1):
    message, *ranks = said(on_ranks(code), tmp_path)
    assert message == "the ranks disagree on what a collective exchanges"
    assert "train.py:7" in ranks[0] and of_rank_1 in ranks[-1]


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("if rank: 1 / 0\ndist.barrier()", "on rank 1: ZeroDivisionError"),
        ("x @ x", "on rank 0: RuntimeError: For 'MatMulExt'"),
        ("dist.all_gather_into_tensor(x * 0, x)", "gives [12, 2], and its output tensor is [4, 2]"),
        ("x[:2] = x[:3]", "the values do not fit the target of `__setitem__`"),
        ("dist.all_reduce(x, group=dist.new_group([0]))", "rank 1 is not in the group"),
    ],
)
def test_an_exception_is_shown_once_with_its_rank(on_ranks, tmp_path, code, error):
    result = on_ranks(f"dist.all_reduce(x)\n{code}", 3)
    lines = said(result, tmp_path)
    assert (result.outcome, result.problems[0].place.line) == ("failed", 8)
    assert error in lines[0]
    assert sum(line.startswith("Traceback") for line in lines) == 1


def test_a_rank_that_dies_is_named(on_ranks):
    result = on_ranks("dist.all_reduce(x)\nif rank: os._exit(3)\ndist.barrier()")
    assert result.outcome == "crashed"
    assert "lost rank 1, which exited with status 3" in result.problems[0].message


def test_too_many_ranks_are_refused(on_ranks):
    result = on_ranks("dist.barrier()", 512)
    assert result.outcome == "invalid"
    assert "at most 256 ranks" in result.problems[0].message


SCRIPT = """
import pathlib, time
import numpy as np
from mindspore.mint import distributed as dist; dist.init_process_group()
dist.all_gather_object([None] * dist.get_world_size(), 0)
{}
"""


def test_the_memory_limit_covers_the_ranks_together(project):
    for name, mebibytes in {"small": 1, "large": 300}.items():
        work = f"data = np.ones({mebibytes} << 17); dist.barrier(); time.sleep({mebibytes} / 2)"
        project.write(f"{name}.py", SCRIPT.format(work))
        project.write(f"{name}.yaml", f"parallel: {{device_num: 6}}\nscript: {name}.py")
    ran = project.run(".", "--allow-import", "--memory-limit", "1500M", "-j", 1)
    assert ran.outcomes == {"small": "passed", "large": "crashed"}
    assert "ran out of memory" in ran.out


def test_no_rank_outlives_a_run_that_is_killed(project):
    sign = project.signs / "started"
    project.write("train.py", SCRIPT.format(f"pathlib.Path('{sign}').touch(); time.sleep(1000)"))
    process = project.start("run", "train.py", "--devices", 3)
    project.wait_until(sign.exists)
    assert len(project.processes()) >= 6
    process.send_signal(signal.SIGKILL)
    process.communicate()
    project.wait_until_nothing_is_left()


def test_ranks_draw_their_own_random_numbers(on_ranks):
    code = """
        for number in (np.random.rand(), mint.rand(1).item()):
            dist.all_gather_object(drawn := [None, None], number)
            assert drawn[0] != drawn[1]
    """
    assert on_ranks(code).outcome == "passed"


def test_groups_may_be_made_before_the_first_collective(on_ranks):
    code = """
        pairs = [dist.new_group([0, 1]), dist.new_group([2, 3])]
        ms.communication.create_group("column", [rank % 2, rank % 2 + 2])
        assert ms.communication.get_rank("column") == rank // 2
        x *= rank
        dist.all_reduce(x, group=pairs[rank // 2])
        assert (x.asnumpy() == [1, 5][rank // 2]).all()
        dist.all_reduce(x, group="column")
        assert (x.asnumpy() == 6).all()
    """
    result = on_ranks(code, 4)
    assert (result.outcome, result.problems) == ("passed", ())
    assert [item.ranks for item in result.plans[0].collectives] == [(0, 1), (0, 2)]


@pytest.mark.parametrize(
    ("senders", "receivers", "outcome"),
    [([1], [2], "passed"), ([1], [], "failed"), ([], [], "invalid")],
)
def test_ranks_run_although_rank_0_is_silent(on_ranks, senders, receivers, outcome):
    code = f"if rank in {senders}: dist.send(x, 2)\nif rank in {receivers}: dist.recv(x, 1)"
    assert on_ranks(code, 3).outcome == outcome
