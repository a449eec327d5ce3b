"""A script without functions to call: its step is a `jit` function, and its Cells are globals."""

import mindspore as ms
import numpy as np
from mindspore import nn
from mindspore.communication import init

ms.set_context(mode=ms.GRAPH_MODE)
ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", enable_parallel_optimizer=True)
init()


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.wide = nn.Dense(64, 512, has_bias=False)

    def construct(self, x):
        return self.wide(x)  # wide


net, distance = Net(), nn.MSELoss()
optimizer = nn.SGD(net.trainable_params())


def loss_of(x, y):
    return distance(net(x), y)  # loss


gradients = ms.value_and_grad(loss_of, None, optimizer.parameters)


@ms.jit
def step(x, y):
    loss, found = gradients(x, y)
    optimizer(found)
    return loss


if __name__ == "__main__":
    step(ms.Tensor(np.ones((2, 64), "float32")), ms.Tensor(np.ones((2, 512), "float32")))
