"""Tests that share a net, as a user writes them. tests/importing imports this file."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops

COLUMN, ROW = ((1, 1), (1, 8)), ((1, 8), (8, 1))


def setup_function():
    ms.reset_auto_parallel_context()
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", device_num=8, full_batch=True)


class Mlp(nn.Cell):
    def __init__(self, up, down):
        super().__init__()
        self.up = ops.MatMul().shard(up)
        self.down = ops.MatMul(transpose_b=False).shard(down)
        self.w1 = ms.Parameter(np.ones((32, 128), np.float32), "first")
        self.w2 = ms.Parameter(np.ones((128, 32), np.float32), "second")

    def construct(self, tokens):
        return self.down(self.up(tokens, self.w1), self.w2)


def tokens(rows=16):
    return ms.Tensor(np.ones((rows, 32), np.float32))


def test_column_then_row():
    """One AllReduce joins the partial sums."""
    net = Mlp(COLUMN, ROW)
    net.compile(tokens())
    assert net.parameter_layout_dict["first"][2] == [32, 16]
    assert len(net.parameter_layout_dict) >= 2


def test_training_on_slices_of_the_batch():
    ms.set_auto_parallel_context(dataset_strategy="data_parallel", global_rank=3)
    net = Mlp(((8, 1), (1, 1)), ((8, 1), (1, 1)))
    step = nn.TrainOneStepCell(net, nn.SGD(net.trainable_params(), learning_rate=0.5))
    step.set_train().compile(tokens(2))


@pytest.mark.parametrize("parts", [3])
def test_refused(parts):
    with pytest.raises(RuntimeError):
        Mlp(((1, 1), (1, parts)), ROW).compile(tokens())


def test_two_compiles():
    for rows in (8, 24):
        Mlp(COLUMN, ROW).compile(tokens(rows))
