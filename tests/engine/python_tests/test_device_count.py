"""A sharded net is never judged on one device because nobody gave a count."""

import pytest

from engine.python_tests.pytest_runs import problems_by_test, run_pytest

TESTS = """
import numpy as np, pytest
import mindspore as ms
from mindspore import nn, ops
from mindspore.communication import get_group_size, init
from mindspore.nn.utils import no_init_parameters
from mindspore.parallel import Layout
from mindspore.parallel.auto_parallel import AutoParallel

init()
X = ms.Tensor(np.ones((16, 16), np.float32))
LEGAL, ILLEGAL = ((2, 4), (4, 1)), ((2, 4), (2, 1))
MATMUL = ops.MatMul().shard(LEGAL)

class Net(nn.Cell):
    def __init__(self, strategy=None):
        super().__init__()
        self.matmul = ops.MatMul().shard(strategy)
        self.w = ms.Parameter(ms.common.initializer.initializer("ones", (16, 16)), "w")

    def construct(self, x):
        return self.matmul(x, self.w)

@ms.constexpr
def sharded_relu():
    return ops.ReLU().shard(((2, 4),))

class ShardsLate(nn.Cell):
    def construct(self, x):
        return sharded_relu()(x)

class ShardsAFunction(nn.Cell):
    def __init__(self):
        super().__init__()
        def double(x):
            return x + x
        self.double = ms.parallel.shard(double, ((8, 1),))

    def construct(self, x):
        return self.double(x)

class Outer(nn.Cell):
    def __init__(self):
        super().__init__()
        self.inner = Net()
        self.inner.shard(((8, 1),))

    def construct(self, x):
        return self.inner(x)

@pytest.fixture(autouse=True)
def fresh_context():
    ms.reset_auto_parallel_context()
    with no_init_parameters():
        yield

def semi_auto(**more):
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", full_batch=True, **more)

def test_cell():
    semi_auto()
    Net(LEGAL).compile(X)

def test_auto_parallel():
    AutoParallel(Net(LEGAL))(X)

def test_closure():
    net = Net(LEGAL)
    def loss(x):
        return net(x).sum()
    gradients = ms.grad(loss)
    def step(x):
        return gradients(x)
    AutoParallel(step)(X)

def test_model():
    rows = ms.dataset.NumpySlicesDataset({"x": np.ones((16, 16), np.float32)}).batch(16)
    net = Net(LEGAL)
    model = ms.Model(AutoParallel(net), optimizer=nn.SGD(net.trainable_params()))
    model.train(1, rows, dataset_sink_mode=False)

def test_jit():
    semi_auto()
    @ms.jit
    def square(x):
        return MATMUL(x, x)
    square(X)

def test_layout():
    mesh = Layout((2, 4), ("dp", "mp"))
    AutoParallel(Net((mesh("dp", "mp"), mesh("mp", "None"))))(X)

def test_dataset_strategy():
    net = AutoParallel(Net(), parallel_mode="semi_auto")
    net.dataset_strategy(((8, 1),))
    net(X)

def test_cell_shard():
    AutoParallel(Outer(), "sharding_propagation")(X)

def test_function_shard():
    AutoParallel(ShardsAFunction(), "sharding_propagation")(X)

def test_shard_in_construct():
    AutoParallel(ShardsLate())(X)

def test_count_from_the_group():
    semi_auto(device_num=get_group_size())
    Net(LEGAL).compile(X)

def test_expects_a_refusal():
    semi_auto()
    with pytest.raises(Exception):
        Net(ILLEGAL).compile(X)

def test_no_strategy():
    AutoParallel(Net())(X)

def test_no_parallel_mode():
    Net(ILLEGAL).compile(X)

def test_one_device_on_purpose():
    ms.set_auto_parallel_context(device_num=1)
    AutoParallel(Net(LEGAL))(X)

def test_own_count():
    semi_auto(device_num=16)
    Net(((1, 1), (1, 16))).compile(X)

def test_illegal():
    with pytest.raises(RuntimeError):
        AutoParallel(Net(((1, 3), (3, 1))))(X)
    AutoParallel(Net(ILLEGAL))(X)
"""
NEED_A_COUNT = {
    "test_cell": "`MatMul` has the strategy ((2, 4), (4, 1))",
    "test_auto_parallel": "`MatMul` has the strategy",
    "test_closure": "`MatMul` has the strategy",
    "test_model": "`MatMul` has the strategy",
    "test_jit": "`MatMul` has the strategy",
    "test_layout": "`MatMul` has a layout on the mesh (2, 4)",
    "test_dataset_strategy": "its dataset has the strategy ((8, 1),)",
    "test_cell_shard": "`Net` has the strategy ((8, 1),)",
    "test_function_shard": "`double` has the strategy ((8, 1),)",
    "test_shard_in_construct": "`ReLU` has the strategy",
    "test_count_from_the_group": "`MatMul` has the strategy",
    "test_expects_a_refusal": "`MatMul` has the strategy ((2, 4), (2, 1))",
}
NEED_NONE = ["test_no_strategy", "test_no_parallel_mode", "test_one_device_on_purpose"]


def run(tmp_path_factory, *options, **variables):
    folder = tmp_path_factory.mktemp("count")
    done = run_pytest(folder, {"test_nets.py": TESTS}, "--virtual-devices", *options, **variables)
    return done.stdout, problems_by_test(folder)


@pytest.fixture(scope="module")
def no_count(tmp_path_factory):
    return run(tmp_path_factory)


@pytest.fixture(scope="module")
def eight(tmp_path_factory):
    return run(tmp_path_factory, "--virtual-devices-count=8", RANK_SIZE="2")


@pytest.mark.parametrize(("test", "split"), NEED_A_COUNT.items())
def test_a_sharded_net_needs_a_count(no_count, eight, test, split):
    problem = no_count[1][test]
    assert problem.startswith("no device count was given")
    assert split in problem
    assert "--virtual-devices-count N" in problem
    assert eight[1][test] == ""


@pytest.mark.parametrize("test", [*NEED_NONE, "test_own_count"])
def test_other_tests_need_none(no_count, eight, test):
    assert no_count[1][test] == eight[1][test] == ""


def test_the_header_shows_the_count(no_count, eight):
    assert "device count: not given" in no_count[0]
    assert "device count: 8 (from --virtual-devices-count)" in eight[0]


def test_a_failure_starts_with_the_reason_of_its_own_compile(eight):
    first_line = eight[1]["test_illegal"].splitlines()[0]
    assert first_line.startswith("MindSpore: ")
    assert "(4)" in first_line or " 4" in first_line
    assert "divisible" not in first_line
    assert "test_illegal - MindSpore: " in eight[0]


def test_a_count_below_one_is_a_usage_error(tmp_path):
    done = run_pytest(tmp_path, {}, "--virtual-devices", "--virtual-devices-count=0")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "above 0" in done.stderr
