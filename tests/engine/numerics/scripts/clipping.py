"""A training script with its own gradient clipping, in the variant that its arguments name."""

import sys

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from mindspore.communication import get_group_size, get_rank, init

variant, limit = sys.argv[1], float(sys.argv[2])
ms.set_context(mode=ms.GRAPH_MODE)
init()
devices = get_group_size()
rng = np.random.default_rng(get_rank())  # each rank has weights and data of its own
ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel")


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.split = ms.Parameter(rng.normal(size=(6, 4)).astype("float32"))
        self.whole = ms.Parameter(np.ones(4, "float32"))
        self.matmul = ops.MatMul().shard(((1, 1), (1, devices)))
        self.offset = float(get_rank()) if variant == "own-constant" else 0.5

    def construct(self, x):
        return ops.sin(self.matmul(x, self.split) * self.whole + self.offset).mean()


net = Net()
optimizer = nn.Momentum(net.trainable_params(), 0.1 * devices, 0.9)
gradients_of = ms.value_and_grad(net, None, optimizer.parameters)
all_reduce = ops.AllReduce()


def clipped(gradients):
    if variant in ("library", "own-constant"):
        return ops.clip_by_global_norm(gradients, limit)
    split, whole = ops.square(gradients[0]).sum(), ops.square(gradients[1]).sum()
    squares = split + whole  # of this rank's slices only
    if variant == "all-reduce":
        squares = all_reduce(split + whole / devices)
    if variant == "counted-twice":
        squares = all_reduce(squares)
    factor = limit / ops.maximum(ops.sqrt(squares), ms.Tensor(limit, ms.float32))
    return gradients[0] * factor, gradients[1] * factor


@ms.jit
def train(x):
    loss, gradients = gradients_of(x)
    optimizer(clipped(gradients))
    return loss


for _ in range(3):
    print(train(ms.Tensor(rng.normal(size=(2, 6)), ms.float32)))
