"""A plan is read from any tree of Cells. The values follow from the strategies, for rank 5 of 8."""

import subprocess
import sys
from pathlib import Path

import pytest

from shardcase.protocol import decode

# In a device matrix of 2 x 4, rank 5 is in the second row and the second column.
ROW, COLUMN = (4, 5, 6, 7), (1, 5)
FLOAT = 4
FORWARD = [
    # Each rank has a quarter of the sum for 8 of the 16 rows. A ring sends 2 * 3/4 of the operand.
    ("AllReduce", "partial_result", "blocks.0.down", ROW, 8 * 32 * FLOAT * 3 // 2),
    ("AllReduce", "partial_result", "head", ROW, 8 * 8 * FLOAT * 3 // 2),
    # `act` wants all 16 rows.
    ("AllGather", "redistribution", "act", COLUMN, 8 * 8 * FLOAT),
]


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cells")
    command = [sys.executable, Path(__file__).with_name("handwritten_cells.py"), "found"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return decode((folder / "found").read_text())


def summary(collectives):
    return [(c.op, c.role, c.layer, c.ranks, c.bytes) for c in collectives]


@pytest.mark.parametrize("step", ["forward", "train"])
def test_strategies_slices_and_collectives_go_by_attribute_paths(found, step):
    plan = found[step]
    assert plan.rank == 5
    assert plan.strategies == {
        "blocks.0.up.matmul": ((2, 1), (1, 4)),
        "blocks.0.down.matmul": ((2, 4), (4, 1)),
        "head": ((2, 4), (4, 1)),
        "act": ((1, 1),),
    }
    assert plan.slices == {
        "blocks.0.up.weight": (32, 16),
        "blocks.0.down.weight": (16, 32),
        "table": (8, 8),
    }
    assert plan.param_bytes == (32 * 16 + 16 * 32 + 8 * 8) * FLOAT
    assert summary(c for c in plan.collectives if c.direction == "forward") == FORWARD
    assert not plan.unscoped_layers


def test_each_gradient_is_summed_over_the_ranks_that_hold_the_same_slice(found):
    assert sorted(summary(c for c in found["train"].collectives if c.role == "gradient")) == [
        ("AllReduce", "gradient", "blocks.0.down.weight", COLUMN, 16 * 32 * FLOAT),
        ("AllReduce", "gradient", "blocks.0.up.weight", COLUMN, 32 * 16 * FLOAT),
        ("AllReduce", "gradient", "table", COLUMN, 8 * 8 * FLOAT),
    ]


def test_a_refusal_has_the_operands_of_each_layer(found):
    refusal = found["indivisible"]  # 6 columns can't be split in 4
    assert refusal.rank == 5
    assert "MatMul" in refusal.exception
    operands = refusal.layers["blocks.0.up.matmul"].inputs
    assert [(o.shape, o.parameter) for o in operands] == [
        ((16, 32), None),
        ((32, 6), "blocks.0.up.weight"),
    ]
