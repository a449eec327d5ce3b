"""Observes Cells that are written by hand, with no case, and writes the plans to a file."""

import sys
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from mindspore.common.initializer import initializer

from shardcase.engine.errors import Refused
from shardcase.engine.plan.observe import observe
from shardcase.engine.subjects.subject import NamedCell, Subject
from shardcase.engine.virtual import devices
from shardcase.graph.scopes import ROOT, LayerCode
from shardcase.protocol import encode


class Linear(nn.Cell):
    def __init__(self, shape, strategy):
        super().__init__()
        self.weight = ms.Parameter(initializer("ones", shape), name="weight")
        self.matmul = ops.MatMul().shard(strategy)

    def construct(self, x):
        return self.matmul(x, self.weight)


class Mlp(nn.Cell):
    """Megatron's pair of products, on 2 x 4 devices."""

    def __init__(self, hidden):
        super().__init__()
        self.up = Linear([32, hidden], ((2, 1), (1, 4)))
        self.down = Linear([hidden, 32], ((2, 4), (4, 1)))

    def construct(self, x):
        return self.down(self.up(x))


class Net(nn.Cell):
    """It has children, and also primitives and a parameter of its own."""

    def __init__(self, hidden=64):
        super().__init__()
        self.blocks = nn.CellList([Mlp(hidden)])
        self.table = ms.Parameter(initializer("ones", [32, 8]), name="table")
        self.head = ops.MatMul().shard(((2, 4), (4, 1)))
        self.act = ops.Tanh().shard(((1, 1),))

    def construct(self, x):
        return self.act(self.head(self.blocks[0](x), self.table))


def subject(step, x, net):
    """Layers go by attribute paths that start at `net`, and parameters by MindSpore's names."""
    root = NamedCell(net, LayerCode("tree", type(net).__name__), tree=net)
    parameters = {parameter.name: parameter for parameter in net.get_parameters()}
    return Subject(step, [x], ["x"], {ROOT: root}, parameters)


def forward(x):
    net = Net()
    return subject(net, x, net)


def train(x):
    net = Net()
    step = nn.TrainOneStepCell(net, nn.Momentum(net.trainable_params(), 0.1, 0.9)).set_train()
    return subject(step, x, net)


def indivisible(x):
    net = Net(hidden=6)
    return subject(net, x, net)


def main():
    devices.attach()
    found = {}
    for subject in (forward, train, indivisible):
        parallel = {"parallel_mode": "semi_auto_parallel", "device_num": 8, "full_batch": True}
        devices.become(5, parallel)
        try:
            found[subject.__name__] = observe(subject(ms.Tensor(np.ones((16, 32), np.float32))))
        except Refused as refused:
            found[subject.__name__] = refused.refusal
    Path(sys.argv[1]).write_text(encode(found))


if __name__ == "__main__":
    main()
