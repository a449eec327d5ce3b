"""A sweep of a Cell that shards by Layout, and calls some operators as functions."""

import pytest

from shardcase.case import load
from shardcase.report.wording import Style
from shardcase.search.slots import SweepError
from shardcase.search.sweep_text import sweep_as_text
from shardcase.search.sweeping import Sweep
from shardcase.search.trials import Ending

CELL = """\
import mindspore as ms
import numpy as np
from mindspore import nn, ops

class Block(nn.Cell):
    def __init__(self):
        super().__init__()
        devices = ms.Layout((2,), ("mp",))
        self.matmul = ops.MatMul().shard((devices("None", "None"), devices("None", "mp")))
        self.scale = ops.Mul()
        self.weight = ms.Parameter(np.ones((8, 4), np.float32))
        self.gain = ms.Parameter(ms.Tensor(2.0, ms.float32))

    def construct(self, x):
        return ops.tanh(self.matmul(x, self.weight)) * self.scale(self.gain, self.gain)
"""
CASE = """\
parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
inputs: {x: [6, 8]}
layers:
  block: {import: "block:Block", args: [x]}
"""


@pytest.fixture
def case(tmp_path):
    (tmp_path / "block.py").write_text(CELL)
    (tmp_path / "case.yaml").write_text(CASE)
    (case,) = load([tmp_path / "case.yaml"], allow_import=True)
    return case


def test_candidates_take_the_place_of_a_layout_and_the_rest_is_named(session, case):
    result = Sweep(session, case, [], budget=10).run(search_modes=["dynamic_programming"])
    assert [layer.slot.name for layer in result.layers] == ["block.matmul"]
    assert not result.ended(Ending.NOT_APPLIED)
    # Two devices can split the rows, the summed dimension, the columns, or nothing.
    assert {trial.choice[0] for trial in result.ranking} >= {
        None,
        ((1, 1), (1, 1)),
        ((2, 1), (1, 1)),
        ((1, 2), (2, 1)),
        ((1, 1), (1, 2)),
    }
    text = " ".join(sweep_as_text(result, Style(), top=10).split())
    assert "The sweep can't reach `block.Tanh` and `block.Mul`" in text
    assert "[]" not in text
    assert any(result.references["dynamic_programming"].applied[0])


def test_an_operator_out_of_reach_can_not_be_chosen(session, case):
    with pytest.raises(SweepError, match="is called as a function"):
        Sweep(session, case, ["block.Tanh"], budget=10)
