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
ONE_RANK_DIFFERS = """
import mindspore as ms, pytest
from mindspore.communication import create_group, get_group_size, get_rank, init
from mindspore.mint import distributed as dist

init()

def test_without_a_collective():
    assert get_rank() != 1

def test_in_a_subtest(subtests):
    with subtests.test():
        assert get_rank() != 0

@pytest.mark.xfail(raises=KeyError)
def test_behind_an_xfail():
    dist.barrier()
    raise ValueError if get_rank() else KeyError

@pytest.fixture
def broken():
    yield
    assert get_rank() != 1, "in the fixture"

def test_in_a_teardown(broken):
    dist.barrier()

@pytest.fixture
def unmatched():
    yield
    if get_rank():
        dist.all_reduce(ms.Tensor([1.0]), async_op=True)

def test_in_a_teardown_that_hangs(unmatched):
    dist.barrier()

def test_only_makes_a_group():
    if get_rank():
        create_group("last", [1])
        assert get_group_size("last") == 1

def test_uses_that_group():
    if not get_rank():
        pytest.skip()
    assert ms.jit(lambda x: ms.ops.AllReduce(group="last")(x))(ms.Tensor([3.0])) == 3

def test_before_the_teardown_of_the_file():
    dist.barrier()

def teardown_module():
    assert get_rank() != 1, "in the module"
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


@pytest.fixture(scope="module")
def differing(tmp_path_factory):
    folder = tmp_path_factory.mktemp("differing")
    options = "--virtual-devices", "--virtual-devices-count=2", "-rP"
    printed = run_pytest(folder, {"test_suite.py": ONE_RANK_DIFFERS}, *options).stdout
    return printed, problems_by_test(folder)


@pytest.mark.parametrize(
    ("test", "words"),
    [
        ("test_without_a_collective", "This failure is that of rank 1"),
        ("test_in_a_subtest", "assert 0 != 0"),
        ("test_behind_an_xfail", "ValueError"),
        ("test_in_a_teardown", "in the fixture"),
        ("test_in_a_teardown_that_hangs", "waiting for rank 0"),
        ("test_before_the_teardown_of_the_file", "on rank 1: AssertionError: in the module"),
    ],
)
def test_a_failure_of_one_rank_is_never_lost(differing, test, words):
    assert words in differing[1][test]


def test_a_group_lasts_from_test_to_test_and_uncompiled_functions_are_named(differing):
    printed, problems = differing
    assert not problems["test_only_makes_a_group"] and not problems["test_uses_that_group"]
    assert "were not compiled, but ran operator by operator: test_suite.py:45" in printed
