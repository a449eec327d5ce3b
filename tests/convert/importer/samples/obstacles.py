"""Tests that must not become cases. tests/importing imports this file."""

import ctypes

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops

X = ms.Tensor(np.ones((16, 32), np.float32))


def setup_function():
    ms.reset_auto_parallel_context()
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", device_num=8, full_batch=True)


class Relu(nn.Cell):
    def __init__(self, parts=8):
        super().__init__()
        self.relu = ops.ReLU().shard(((parts, 1),))

    def construct(self, x):
        return self.relu(x)


def test_segfault():
    ctypes.string_at(0)


def test_after_the_segfault():
    Relu().compile(X)


def test_no_compile():
    assert ms.get_auto_parallel_context("device_num") == 8


def test_unexpected_refusal():
    Relu(3).compile(X)


@pytest.mark.skip(reason="not today")
def test_skipped():
    pass


def test_branch_on_data():
    class Branch(nn.Cell):
        def construct(self, x):
            return x if x.sum() > 0 else -x

    ms.reset_auto_parallel_context()
    Branch().compile(X)


def test_more_than_a_case_can_say():
    """The tracer takes this step for a plain one. Only the comparison can notice."""

    class Step(nn.TrainOneStepCell):
        def construct(self, x):
            loss = self.network(x) * 2
            grads = self.grad_no_sens(self.network, self.weights)(x)
            return ops.depend(loss, self.optimizer(grads))

    net = nn.Dense(32, 32)
    Step(net, nn.SGD(net.trainable_params())).set_train().compile(X)
