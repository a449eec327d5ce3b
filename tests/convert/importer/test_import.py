"""`shardcase import`, run as a user runs it, on the files in samples/."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

SAMPLES = Path(__file__).parent / "samples"
BROKEN = {
    "test_missing_module.py": "import no_such_module\n",
    "test_segfault_on_import.py": "import ctypes\nctypes.string_at(0)\n",
}
ONE_TEST = ["suite/test_obstacles.py", "-k", "after_the_segfault"]
SYNC_BATCH_NORM = """
import mindspore as ms

class Net(ms.nn.Cell):
    def __init__(self):
        super().__init__()
        self.norm = ms.nn.SyncBatchNorm(8)

    def construct(self, x):
        return self.norm(x)

def test_sync():
    ms.set_auto_parallel_context(parallel_mode="data_parallel", device_num=4)
    Net().set_train().compile(ms.ops.ones((4, 8, 2, 2)))
"""


def shardcase(folder, *args):
    command = [sys.executable, "-m", "shardcase", *args]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("import")
    (folder / "suite").mkdir()
    samples = {f"test_{file.name}": file.read_text() for file in SAMPLES.glob("*.py")}
    for name, text in (samples | BROKEN).items():
        (folder / "suite" / name).write_text(text)
    return folder


@pytest.fixture(scope="module")
def run(folder):
    return shardcase(folder, "import", "suite", "--out", "cases", "-j", "1")


@pytest.fixture(scope="module")
def case(folder, run):
    def read(name):
        file = folder / "cases" / f"{name}.yaml"
        assert file.exists(), run.stdout + run.stderr
        return yaml.safe_load(file.read_text())

    return read


def said_about(run, name):
    """The line that names a test or a file, and the indented lines under it."""
    blocks = run.stdout.replace("\n  ", "\t").splitlines()
    (block,) = (text for text in blocks if f"{name} " in text.replace("\t", " ").split("->")[0])
    return block


def test_tests_that_share_a_net_become_one_file(case):
    mlp = case("mlp")
    assert mlp["params"] == {"w1": [32, 128], "w2": [128, 32]}
    assert {name: layer["args"] for name, layer in mlp["layers"].items()} == {
        "up": ["tokens", "w1"],
        "down": ["up", "w2"],
    }
    assert list(mlp["cases"]) == [
        "column_then_row",
        "training_on_slices_of_the_batch",
        "refused_3",
        "two_compiles_1",
        "two_compiles_2",
    ]


def test_the_expectations_are_the_plan(case):
    assert case("mlp")["cases"]["column_then_row"] == {
        "description": "One AllReduce joins the partial sums.",
        "expect": {
            "strategies": {"up": [[1, 1], [1, 8]], "down": [[1, 8], [8, 1]]},
            "slices": {"w1": [32, 16], "w2": [16, 32]},
            "collectives": {"AllReduce": 1},
        },
    }


def test_the_context_and_the_wrapper_carry_over_and_shapes_become_global(case):
    mlp = case("mlp")
    training = mlp["cases"]["training_on_slices_of_the_batch"]
    assert training["parallel"] == {"dataset_strategy": "data_parallel", "global_rank": 3}
    assert (training["step"], training["optimizer"]) == (
        "train",
        {"name": "SGD", "learning_rate": 0.5},
    )
    assert (mlp["inputs"] | training.get("inputs", {})) == {"tokens": [2 * 8, 32]}


def test_a_refusal_is_expected_for_its_real_reason(case):
    assert "divis" in case("mlp")["cases"]["refused_3"]["expect"]["error"]


def test_python_becomes_layers(case):
    data = case("features/python_in_construct")
    assert data["consts"] == {"scale": {"shape": [], "init": 0.1}}
    assert list(data["layers"].values()) == [
        {
            "nn": "Dense",
            "args": ["x"],
            "attrs": {"in_channels": 32, "out_channels": 64, "has_bias": False},
            "strategy": {"matmul": [[2, 1], [4, 1]]},
        },
        {"op": "Split", "args": ["dense"], "attrs": {"axis": 1, "output_num": 2}},
        {"expr": "(split.0 - 1) * -split.1[:, ::1]"},
        {"expr": "gated * scale"},
        {"op": "Reshape", "args": ["gated_2", [8, -1]]},
        {"fn": "Tensor.astype", "args": ["reshape", {"dtype": "float16"}]},
    ]


def test_repeated_blocks_are_written_once_and_keep_their_stages(case):
    stack = case("features/stack")
    assert list(stack["cells"]) == ["block"]
    assert stack["layers"]["blocks_1"] == {"cell": "block", "args": ["blocks_0"]}
    pipeline = stack["cases"]["pipeline"]
    assert pipeline["layers"] == {"blocks_0": {"stage": 0}, "blocks_1": {"stage": 1}}
    assert pipeline["micro_batches"] == 2
    assert pipeline["expect"]["slices"] == {"blocks_0.weight": None, "blocks_1.weight": [32, 32]}


def test_layouts_and_dynamic_shapes(case):
    data = case("features/layout_and_dynamic_rows")
    assert list(data["mesh"].items()) == [("dp", 2), ("mp", 4)]
    assert data["inputs"] == {"x": [{"divisor": 4}, 32]}
    assert data["layers"]["add"]["layout"] == [["dp", "mp"], ["mp"]]


def test_a_layer_that_is_called_twice_keeps_one_weight(case):
    data = case("features/tied_weights_and_their_gradients")
    assert (data["step"], data["grad"]) == ("grad", "params")
    assert data["params"] == {"weight": [32, 32], "bias": [32]}


def test_an_input_that_is_none_takes_its_branch(case):
    assert case("features/an_input_that_is_none")["layers"] == {
        "relu": {"op": "ReLU", "args": ["x"]}
    }


def test_a_schedule_becomes_a_list(case):
    optimizer = case("features/block")["cases"]["schedule"]["optimizer"]
    assert optimizer == {"name": "SGD", "learning_rate": [0.5, 0.25]}


def test_the_seeds_that_the_compiler_counts_are_no_difference(case):
    assert list(case("features/drop")["cases"]) == ["dropout_twice_1", "dropout_twice_2"]


def test_a_parameter_plan_keeps_its_axes(case):
    data = case("features/parameter_plan_by_layout")
    assert data["layers"]["sharded"]["parameter_plan"] == {"weight": ["mp", None]}
    assert data["expect"]["slices"] == {"sharded.weight": [16, 32]}


def test_speed_up_switches(case):
    switches = case("features/block")["cases"]["speed_up"]["speed_up"]
    assert switches == {"allreduce_and_biasadd_swap": True}


def test_only_the_assertions_that_did_not_carry_over_are_listed(run):
    said = said_about(run, "test_column_then_row")
    assert "suite/test_mlp.py:37  assert len(net.parameter_layout_dict) >= 2" in said
    assert run.stdout.count("not carried over:") == 1


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("test_missing_module.py", "No module named 'no_such_module'"),
        ("test_segfault_on_import.py", "the import crashed with SIGSEGV"),
        ("::test_segfault", "the test crashed with SIGSEGV"),
        ("test_no_compile", "it compiles no Cell"),
        ("test_unexpected_refusal", "it fails on the virtual devices: RuntimeError"),
        ("test_skipped", "it is skipped: not today"),
        ("test_branch_on_data", "it branches on a value that is known only when running"),
        ("test_more_than_a_case_can_say", "differ: only the test has Mul"),
    ],
)
def test_what_is_not_converted_is_listed_with_its_reason(run, name, reason):
    said = said_about(run, name)
    assert said.startswith("NOT CONVERTED")
    assert reason in said


def test_losses_cost_only_their_own_tests(run, case):
    assert "cases" not in case("obstacles")
    assert case("obstacles")["layers"] == {
        "relu": {"op": "ReLU", "args": ["x"], "strategy": [[8, 1]]}
    }
    assert "15 of 20 tests converted" in run.stdout
    assert (run.returncode, run.stderr) == (1, "")


def test_nothing_is_left_beside_the_tests(folder, run):
    assert sorted(path.name for path in folder.iterdir() if path.is_dir()) == ["cases", "suite"]
    assert {path.suffix for path in (folder / "suite").iterdir()} == {".py"}


def test_every_case_passes(folder, run):
    again = shardcase(folder, "run", "cases", "-j", "1", "--no-cache", "--json", "report.json")
    outcomes = [
        case["outcome"] for case in json.loads((folder / "report.json").read_text())["cases"]
    ]
    assert outcomes == ["passed"] * 17, again.stdout


def test_a_file_is_overwritten_only_when_asked(folder, tmp_path):
    mine = tmp_path / "obstacles.yaml"
    mine.write_text("mine")
    refused = shardcase(folder, "import", *ONE_TEST, "--out", tmp_path)
    assert (refused.returncode, mine.read_text()) == (1, "mine")
    assert "--force" in refused.stdout
    forced = shardcase(folder, "import", *ONE_TEST, "--out", tmp_path, "--force")
    assert forced.returncode == 0
    assert "op: ReLU" in mine.read_text()


def test_collectives_that_cannot_be_counted_are_not_expected(tmp_path):
    (tmp_path / "test_sync.py").write_text(SYNC_BATCH_NORM)
    run = shardcase(tmp_path, "import", "test_sync.py", "--out", "cases")
    assert run.returncode == 0, run.stdout
    assert "collectives" not in (tmp_path / "cases" / "sync.yaml").read_text()
    assert shardcase(tmp_path, "run", "cases").returncode == 0


def test_a_hang_costs_only_its_own_test(tmp_path):
    hangs = "import time\ndef test_hang(): time.sleep(600)\ndef test_after(): pass\n"
    (tmp_path / "test_hang.py").write_text(hangs)
    run = shardcase(tmp_path, "import", "test_hang.py", "--out", "cases", "--timeout", "8")
    assert "timed out after 8 s" in said_about(run, "::test_hang")
    assert "it compiles no Cell" in said_about(run, "test_after")


def test_too_much_memory_costs_only_its_own_test(tmp_path):
    greedy = "import time\ndef test_greedy(): held = b'x' * (900 << 20); time.sleep(600)\n"
    (tmp_path / "test_memory.py").write_text(greedy + "def test_after(): pass\n")
    run = shardcase(tmp_path, "import", "test_memory.py", "--out", "c", "--memory-limit", "700M")
    assert "ran out of memory: it passed 700 MiB" in said_about(run, "test_greedy")
    assert "it compiles no Cell" in said_about(run, "test_after")


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("conftest.py", "import absent_helper", "No module named 'absent_helper'"),
        ("pytest.ini", "[pytest]\nrequired_plugins = absent-plugin", "absent-plugin"),
    ],
)
def test_what_keeps_pytest_from_starting_is_named(tmp_path, file, text, cause):
    (tmp_path / file).write_text(text)
    (tmp_path / "test_x.py").write_text("def test_x(): pass")
    run = shardcase(tmp_path, "import", "test_x.py", "--out", "cases")
    assert run.returncode == 1
    assert cause in run.stdout


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["nowhere.py", "--out", "cases"], "does not exist"),
        (["notes.txt", "--out", "cases"], "no Python file"),
        (["empty", "--out", "cases"], "no test file found"),
        (["test_x.py", "--out", "notes.txt/cases"], "can't write into notes.txt"),
    ],
)
def test_wrong_usage(tmp_path, args, message):
    (tmp_path / "empty").mkdir()
    for name in ("notes.txt", "test_x.py"):
        (tmp_path / name).touch()
    run = shardcase(tmp_path, "import", *args)
    assert run.returncode == 2
    assert message in run.stderr


def test_the_help_says_that_it_runs_the_file(tmp_path):
    assert "runs each file" in shardcase(tmp_path, "import", "--help").stdout.lower()
