"""Trains an MLP with data and tensor parallelism.

msrun --worker_num=8 train.py --tensor-parallel 4
"""

import argparse

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from mindspore.common.initializer import initializer
from mindspore.communication import get_group_size, init
from mindspore.nn.utils import no_init_parameters
from mindspore.parallel.auto_parallel import AutoParallel

BATCH, WIDTH, HIDDEN = 16, 32, 64


class Mlp(nn.Cell):
    def __init__(self, dp, tp):
        super().__init__()
        self.w_up = ms.Parameter(initializer("normal", (WIDTH, HIDDEN)))
        self.w_down = ms.Parameter(initializer("normal", (HIDDEN, WIDTH)))
        self.up = ops.MatMul().shard(((dp, 1), (1, tp)))
        self.act = ops.GeLU().shard(((dp, tp),))
        self.down = ops.MatMul().shard(((dp, tp), (tp, 1)))
        self.mean = ops.ReduceMean().shard(((dp, 1),))

    def construct(self, x):
        hidden = self.act(self.up(x, self.w_up))
        return self.mean(self.down(hidden, self.w_down))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--tensor-parallel", type=int, default=1)
    tp = parser.parse_args().tensor_parallel
    ms.set_context(mode=ms.GRAPH_MODE)
    init()
    dp = get_group_size() // tp
    with no_init_parameters():
        net = Mlp(dp, tp)
        optimizer = nn.SGD(net.trainable_params(), 0.01)
    step = AutoParallel(nn.TrainOneStepCell(net, optimizer))
    step.dataset_strategy(((dp, 1),))
    for batch in np.random.default_rng(0).normal(size=(10, BATCH // dp, WIDTH)):
        print(step(ms.Tensor(batch, ms.float32)))


if __name__ == "__main__":
    main()
