import pytest

from engine.python_tests.pytest_runs import problems_by_test, run_pytest

SUITE = """
import mindspore as ms, numpy as np, pytest
from mindspore import mint, nn, ops
from mindspore.communication import get_rank, init
from mindspore.mint import distributed as dist

init()

@pytest.fixture
def own():
    return ms.Tensor(np.full((2, 2), get_rank() + 1, np.float32))

@pytest.mark.parametrize("op, result", [("sum", 6), ("max", 3)])
def test_reduces(own, op, result):
    dist.all_reduce(own, op)
    assert (own.asnumpy() == result).all()

class Net(nn.Cell):
    def construct(self, x):
        return ops.AllReduce()(x * 2)

class TestCells:
    def test_computes_first(self, own):
        assert (Net()(own.clone()).asnumpy() == 12).all()

def test_fails_on_one_rank(own):
    dist.barrier()
    print("hello from", get_rank())
    assert get_rank() != 1, "only here"
    dist.barrier()

def test_hangs(own):
    dist.recv(own, (get_rank() + 1) % 3)

def test_lacks_a_kernel(own):
    dist.barrier()
    with pytest.raises(RuntimeError):
        mint.diag(own)

@pytest.mark.xfail(strict=True)
def test_known_to_fail():
    dist.barrier()
    assert get_rank() != 2

def test_only_another_rank_communicates(own):
    if get_rank() == 1:
        dist.all_reduce(own)

def test_plain_failure():
    assert get_rank() == 5

def test_graph_mode(own):
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", device_num=2)
    assert nn.ReLU()(own) is None
"""


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder = tmp_path_factory.mktemp("eager")
    options = "--virtual-devices", "--virtual-devices-count=3"
    return run_pytest(folder, {"test_suite.py": SUITE}, *options).stdout, problems_by_test(folder)


def test_an_eager_test_is_one_item_beside_graph_tests(ran):
    printed, problems = ran
    assert "5 failed, 4 passed, 1 xfailed" in printed
    assert {name for name, problem in problems.items() if problem} == {
        "test_fails_on_one_rank",
        "test_hangs",
        "test_lacks_a_kernel",
        "test_only_another_rank_communicates",
        "test_plain_failure",
    }


def test_a_failure_names_its_rank_once(ran):
    printed, problems = ran
    assert "This failure is that of rank 1" in problems["test_fails_on_one_rank"]
    assert problems["test_fails_on_one_rank"].count("AssertionError: only here") == 1
    assert "[rank 2] hello from 2" in printed
    assert "rank 0" not in problems["test_plain_failure"]


def test_a_deadlock_and_a_missing_kernel_are_explained(ran):
    _, problems = ran
    assert "rank 2: test_suite.py:33, at Receive" in problems["test_hangs"]
    assert "no CPU kernel for DiagExt" in problems["test_lacks_a_kernel"]
