import mindspore as ms
import numpy as np
from mindspore import nn, ops
from mindspore.communication import init
from mindspore.parallel import Layout

ms.set_context(mode=ms.GRAPH_MODE)
ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", full_batch=True)
init()
mesh = Layout((8,), ("tp",))


def like_first(x, w):
    return x


class Row(nn.Cell):
    def __init__(self):
        super().__init__()
        self.w = ms.Parameter(np.ones((8, 8), np.float32))
        self.all_reduce = ops.AllReduce()
        self.product = ops.Morph(self.local, like_first, like_first)
        self.product.add_prim_attr("self_define_shard", True)
        self.product.shard((mesh("None", "tp"), mesh("tp", "None")), (mesh("None", "None"),))

    def local(self, x, w):
        return self.all_reduce(ops.MatMul()(x, w))

    def construct(self, x):
        return self.product(x, self.w)  # morph


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first, self.second = Row(), Row()

    def construct(self, x):
        return self.second(self.first(x))


Net()(ms.Tensor(np.ones((2, 8), np.float32)))
