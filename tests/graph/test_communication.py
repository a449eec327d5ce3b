"""No communication is invisible, and its bytes are counted wherever the graph tells them."""

import subprocess
import sys
from pathlib import Path

import pytest

HEAD = "parallel: {parallel_mode: data_parallel, device_num: 4}\n"
SYNC = HEAD + (
    "inputs: {x: [4, 3, 2, 2]}\ntraining: true\nlayers:\n"
    "  y: {nn: SyncBatchNorm, attrs: {num_features: 3}, args: [x]}\n"
    "  z: {op: AllReduce, args: [y]}\n"
)
MATRIX = list(range(16))  # rank 1 sends 4, 5, 6 and 7, and gets 1, 5, 9 and 13
WORLD = "{text: hccl_world_group}"


@pytest.mark.parametrize(
    ("shape", "layer", "elements"),
    # What ranks 0 and 1 send to the others.
    [
        ([10], "AlltoAllV, args: [x, [1, 2, 3, 4], [1, 1, 1, 1]]", (9, 8)),
        (
            [20],
            "AlltoAllV, args: [x, [1, 2, 3, 4], [1, 1, 1, 1]], attrs: {block_size: 2}",
            (18, 16),
        ),
        ([10], "AlltoAllV, args: [x, splits, splits]", (9, 8)),
        ([22], f"AlltoAllVC, args: [x, {MATRIX}]", (6, 17)),
        ([28], f"AlltoAllVC, args: [x, {MATRIX}], attrs: {{transpose: true}}", (24, 23)),
        ([2], "AllGatherV, args: [x, [2, 2, 3, 4]]", (6, 6)),
        ([10], "ReduceScatterV, args: [x, [1, 2, 3, 4]]", (9, 8)),
        ([8], "Reduce, args: [x], attrs: {dest_rank: 1}", (8, 0)),
        ([8], "CollectiveGather, args: [x], attrs: {dest_rank: 0}", (0, 8)),
        ([8], "CollectiveScatter, args: [x], attrs: {src_rank: 1}", (0, 6)),
        ([8, 256], f"AllGatherMatmul, args: [x, w, {WORLD}, 4]", (3 * 8 * 256,) * 2),
        ([8, 256], f"MatmulReduceScatter, args: [x, w, {WORLD}, 4]", (3 * 2 * 16,) * 2),
    ],
)
def test_bytes_are_counted_where_the_splits_are_constants(judge, shape, layer, elements):
    result = judge(
        HEAD + f"inputs: {{x: {{shape: {shape}, dtype: float16}}}}\n"
        "params: {w: {shape: [256, 16], dtype: float16}}\n"
        "consts: {splits: {shape: [4], init: [1, 2, 3, 4], dtype: int64}}\n"
        f"layers: {{y: {{op: {layer}}}}}\nexpect: {{ranks: {{0: {{}}, 1: {{}}}}}}\n"
    )
    assert result.outcome == "passed", result.problems
    assert [plan.comm_bytes for plan in result.plans] == [2 * count for count in elements]
    (collective,) = result.plans[0].collectives
    assert (collective.ranks, collective.layer, collective.role) == ((0, 1, 2, 3), "y", "written")


def test_splits_that_are_an_input_are_named_as_the_cause(judge):
    result = judge(
        HEAD + "inputs: {x: [8], n: {shape: [4], dtype: int64}}\n"
        "layers: {y: {op: AlltoAllV, args: [x, n, n]}}\nexpect: {max_comm_bytes: 100}\n"
    )
    (problem,) = result.problems
    assert result.outcome == "unverified"
    assert "the split sizes are only known when the step runs" in problem.message
    assert problem.fix == "write the split sizes as constants"


@pytest.mark.parametrize(
    ("expect", "outcome"),
    [
        ("collectives: {AllReduce: 1}", "unverified"),
        ("collectives: {AllReduce: 3}", "unverified"),
        ("collectives: {}", "failed"),
        ("collectives: [{op: AllReduce, count: 1}]", "unverified"),
        ("collectives: [{op: AllReduce, count: 0}]", "failed"),
        ("max_comm_bytes: 288", "unverified"),  # 2 * 3/4 of 48 float32
        ("max_comm_bytes: 287", "failed"),
    ],
)
def test_an_unknown_node_that_communicates_never_passes(judge, expect, outcome):
    result = judge(SYNC + f"expect: {{{expect}}}\n")
    assert result.outcome == outcome, result.problems
    (unknown,) = result.plans[0].unknown_collectives
    assert (unknown.op, unknown.layer, unknown.ranks) == ("SyncBatchNorm", "y", (0, 1, 2, 3))
    if outcome == "unverified":
        assert "SyncBatchNorm" in result.problems[0].details[0]


def test_the_group_of_a_convolution_is_no_communication(judge):
    result = judge(
        HEAD + "inputs: {x: [2, 4, 8, 8]}\nexpect: {collectives: {}, max_comm_bytes: 0}\n"
        "layers: {y: {nn: Conv2d, args: [x], attrs: "
        "{in_channels: 4, out_channels: 4, kernel_size: 3, group: 2}}}\n"
    )
    assert result.outcome == "passed", result.problems


def test_a_batch_counts_only_what_it_sends(judge, tmp_path):
    (tmp_path / "ring.py").write_text(
        "import mindspore as ms\n"
        "from mindspore.ops.operations.comm_ops import BatchISendIRecv\n"
        "class Ring(ms.nn.Cell):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        "        self.swap = BatchISendIRecv(('irecv', 'isend'), (3, 1), ((5,),), (ms.float32,))\n"
        "    def construct(self, x):\n"
        "        return self.swap((x,))\n"
    )
    text = HEAD + "inputs: {x: [8]}\nlayers: {y: {import: 'ring:Ring', args: [x]}}\n"
    result = judge(text, file=str(tmp_path / "case.yaml"), allow_import=True)
    assert [plan.comm_bytes for plan in result.plans] == [32], result.problems


def test_a_group_that_is_an_operand_shows_an_unknown_operator(judge):
    result = judge(
        HEAD + "inputs: {x: {shape: [8, 32], dtype: float16}, ids: {shape: [8, 2], dtype: int32}}\n"
        "layers: {y: {op: MoeDistributeDispatch, args: [x, ids, 4, 0, 8, null, null, null, "
        f"{WORLD}]}}}}\nexpect: {{collectives: {{}}}}\n"
    )
    assert result.outcome == "unverified", result.problems
    assert "MoeDistributeDispatch communicates" in result.problems[0].message


def test_every_communicating_primitive_of_this_release_is_handled():
    survey = Path(__file__).with_name("communicating_primitives.py")
    done = subprocess.run([sys.executable, survey], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


LOOP = """
from mindspore import Parameter, Tensor, nn, ops

class Loop(nn.Cell):
    def __init__(self, inside):
        super().__init__()
        self.inside, self.reduce = inside, ops.AllReduce()
        self.rounds = Parameter(Tensor(10), requires_grad=False)

    def construct(self, x):
        done = Tensor(0)
        while done < self.rounds:
            x = self.reduce(x) if self.inside else x * x
            done += 1
        return self.reduce(x)
"""


@pytest.mark.parametrize(("inside", "outcome"), [("true", "unverified"), ("false", "passed")])
def test_bytes_in_a_loop_are_not_counted_but_those_after_it_are(judge, tmp_path, inside, outcome):
    (tmp_path / "loop.py").write_text(LOOP)
    text = f"""
        parallel: {{parallel_mode: data_parallel, device_num: 2}}
        inputs: {{x: [4]}}
        layers: {{y: {{import: "loop:Loop", attrs: {{inside: {inside}}}, args: [x]}}}}
        expect: {{max_comm_bytes: 64}}
        """
    assert judge(text, file=str(tmp_path / "case.yaml"), allow_import=True).outcome == outcome
