"""`pytest --virtual-devices`, run as a user runs it, on small suites that are written here."""

import pytest

from engine.python_tests.pytest_runs import problems_by_test, run_pytest

NET = """
import numpy as np, pytest
import mindspore as ms
from mindspore import nn, ops

class Net(nn.Cell):
    def __init__(self, strategy=((1, 2), (2, 4))):
        super().__init__()
        self.matmul = ops.MatMul().shard(strategy)
        self.w = ms.Parameter(np.ones((32, 64), np.float32), "w")

    def construct(self, x):
        return self.matmul(x, self.w)

X = ms.Tensor(np.ones((16, 32), np.float32))

@pytest.fixture(autouse=True)
def eight_devices():
    ms.reset_auto_parallel_context()
    ms.set_context(mode=ms.GRAPH_MODE, device_target="Ascend")
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", device_num=8, full_batch=True)
"""

SUITE = {
    "conftest.py": "import mindspore as ms\nms.set_context(device_target='Ascend')\n",
    "test_a_segfault_on_import.py": "import ctypes\nctypes.string_at(0)\n",
    "test_b_error_on_import.py": "import no_such_module\n",
    "test_c_losses.py": """
import ctypes, os, time
def test_before(): pass
def test_segfault():
    print("last words", flush=True)
    ctypes.string_at(0)
def test_exit(): os._exit(0)
def test_after(): pass
def test_wrong(): assert [1, 2] == [1, 3]
""",
    "test_c_settings.py": """
import mindspore as ms
ms.set_seed(7)
def test_sees_its_own_import(): assert ms.get_seed() == 7
""",
    "test_c_unsettled.py": """
import mindspore as ms
def test_sees_no_other_import(): assert ms.get_seed() is None
""",
    "test_d_devices.py": NET
    + """
from mindspore.communication import create_group, get_group_size, get_rank, init

def test_slices():
    net = Net()
    net.compile(X)
    assert net.parameter_layout_dict["w"][2] == [16, 16]

def test_refusal():
    with pytest.raises(RuntimeError, match="init failed"):
        Net(((1, 3), (3, 1))).compile(X)

def test_a_run_has_no_result():
    assert Net()(X) is None

def test_reads_a_result():
    Net()(X).asnumpy()

def test_cluster_follows_the_context():
    ms.set_auto_parallel_context(device_num=16, global_rank=5)
    init()
    create_group("odd", [1, 3, 5, 7])
    assert (get_group_size(), get_rank()) == (16, 5)
    assert (get_group_size("odd"), get_rank("odd")) == (4, 2)
    ms.reset_auto_parallel_context()
    assert (get_group_size(), get_rank()) == (1, 0)

def test_gpu_target():
    ms.set_context(device_target="GPU")
    test_slices()

def test_dumps(tmp_path):
    ms.set_context(save_graphs=1, save_graphs_path=str(tmp_path))
    Net().compile(X)
    ms.set_context(save_graphs=0)
    assert list(tmp_path.glob("rank_0/*validate*.ir"))

def test_data_sink():
    rows = ms.dataset.NumpySlicesDataset({"x": np.ones((32, 32), np.float32)}).batch(16)
    net = Net()
    ms.Model(net, optimizer=nn.SGD(net.trainable_params())).train(1, rows, dataset_sink_mode=True)
    assert net.w.shape == (16, 16)
""",
}


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    run = run_pytest(folder, SUITE, "--virtual-devices")
    return run, problems_by_test(folder)


@pytest.mark.parametrize(
    "test",
    [
        "test_slices",
        "test_refusal",
        "test_a_run_has_no_result",
        "test_cluster_follows_the_context",
        "test_gpu_target",
        "test_dumps",
        "test_data_sink",
        "test_before",
        "test_after",
        "test_sees_its_own_import",
        "test_sees_no_other_import",
    ],
)
def test_passes_unchanged(suite, test):
    assert suite[1][test] == ""


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ("test_a_segfault_on_import", "the import crashed with SIGSEGV"),
        ("test_b_error_on_import", "No module named 'no_such_module'"),
        ("test_segfault", "the test crashed with SIGSEGV"),
        ("test_exit", "the test ended its process with status 0"),
        ("test_reads_a_result", "the virtual devices compile and do not execute"),
        ("test_wrong", "At index 1 diff: 2 != 3"),
    ],
)
def test_fails_alone(suite, test, message):
    assert message in suite[1][test]


def test_the_run_says_what_it_ran_on_and_keeps_a_crashed_tests_output(suite):
    run = suite[0]
    assert run.returncode == 1
    assert "on virtual devices, which compile and do not execute" in run.stdout
    assert "Captured stdout call" in run.stdout
    assert "last words" in run.stdout


def test_a_hang_costs_only_itself(tmp_path):
    files = {
        "test_import.py": "import time\ntime.sleep(600)\n",
        "test_run.py": "import time\ndef test_hang(): time.sleep(600)\ndef test_after(): pass\n",
    }
    run_pytest(tmp_path, files, "--virtual-devices", "--virtual-devices-timeout=2")
    assert problems_by_test(tmp_path) == {
        "test_import": "the import timed out after 2 s",
        "test_hang": "the test timed out after 2 s",
        "test_after": "",
    }


def test_the_chip_decides_which_groups_are_legal(tmp_path):
    test = """
def test_three_ranks():
    ms.set_auto_parallel_context(device_num=24)
    net = Net(((8, 3), (3, 1)))
    net.w = ms.Parameter(np.ones((48, 64), np.float32), "w")
    net.compile(ms.Tensor(np.ones((16, 48), np.float32)))
"""
    files = {"test_soc.py": NET + test}
    assert run_pytest(tmp_path, files, "--virtual-devices").returncode == 0
    old = run_pytest(tmp_path, files, "--virtual-devices", "--virtual-devices-soc=ascend910")
    assert "init failed" in old.stdout


def test_inert_until_asked_for(tmp_path):
    test = """
import sys
def test_nothing_is_loaded():
    assert "shardcase.pytest_plugin" in sys.modules
    assert not {"mindspore", "pydantic", "shardcase.engine"} & set(sys.modules)
"""
    run = run_pytest(tmp_path, {"test_plain.py": test})
    assert run.returncode == 0, run.stdout
