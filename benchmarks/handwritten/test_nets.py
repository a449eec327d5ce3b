"""The cases of benchmarks/workload.py, as one writes them without shardcase."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops
from mindspore.common.initializer import initializer
from workload import BATCH, WIDTH, specs

from shardcase.engine.virtual import devices


def weight(name, *shape):
    return ms.Parameter(initializer("ones", shape), name=name)


class Linear(nn.Cell):
    def __init__(self, hidden, dp, mp):
        super().__init__()
        self.w1 = weight("w1", WIDTH, hidden)
        self.up = ops.MatMul().shard(((dp, 1), (1, mp)))
        self.act = ops.GeLU().shard(((dp, mp),))

    def construct(self, x):
        return self.act(self.up(x, self.w1))


class Pair(nn.Cell):
    def __init__(self, hidden, dp, mp):
        super().__init__()
        self.w1 = weight("w1", WIDTH, hidden)
        self.w2 = weight("w2", hidden, WIDTH)
        self.up = ops.MatMul().shard(((dp, 1), (1, mp)))
        self.down = ops.MatMul().shard(((dp, mp), (mp, 1)))

    def construct(self, x):
        return self.down(self.up(x, self.w1), self.w2)


class Resplit(nn.Cell):
    def __init__(self, hidden, dp, mp):
        super().__init__()
        self.w1 = weight("w1", WIDTH, hidden)
        self.w2 = weight("w2", hidden, WIDTH)
        self.first = ops.MatMul().shard(((dp, 1), (1, mp)))
        self.second = ops.MatMul().shard(((8, 1), (1, 1)))

    def construct(self, x):
        return self.second(self.first(x, self.w1), self.w2)


NETS = {"linear": Linear, "pair": Pair, "resplit": Resplit}
PARALLEL = {
    "parallel_mode": "semi_auto_parallel",
    "device_num": 8,
    "dataset_strategy": "full_batch",
}


@pytest.mark.parametrize("spec", specs(), ids=lambda spec: spec.name)
def test_net(spec, record):
    devices.become(0, PARALLEL)
    net = NETS[spec.net](spec.hidden, spec.dp, spec.mp)
    if spec.step == "train":
        net = nn.TrainOneStepCell(net, nn.Momentum(net.trainable_params(), 0.1, 0.9))
    net.set_train(spec.step != "forward")

    phase, _ = devices.executor().compile(net, ms.Tensor(np.ones((BATCH, WIDTH), np.float32)))

    assert net.parameter_layout_dict["w1"][2] == [WIDTH, spec.hidden // spec.mp]
    record(net, phase)
