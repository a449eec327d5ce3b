"""The net of mlp-port.yaml in PyNative mode. Each rank has columns of w1 and rows of w2."""

import mindspore as ms
from mindspore import mint, ops
from mindspore.communication import get_group_size, get_rank, init

init()


def own_weights(tensors):
    width = tensors["w1"].shape[1] // get_group_size()
    start = get_rank() * width
    own = slice(start, start + width)
    return ms.Tensor(tensors["w1"][:, own]), ms.Tensor(tensors["w2"][own]), start


def net(x, w1, w2):
    return ops.AllReduce()(mint.tanh(x @ w1) @ w2)


def forward(tensors):
    w1, w2, _ = own_weights(tensors)
    return {"down": net(ms.Tensor(tensors["x"]), w1, w2)}


def gradients(tensors):
    w1, w2, start = own_weights(tensors)
    # Every rank has the whole output, and the gradient of AllReduce adds up all their gradients.
    sens = ms.Tensor(tensors["sens"]) / get_group_size()

    def loss(w1, w2):
        return (net(ms.Tensor(tensors["x"]), w1, w2) * sens).sum()

    d1, d2 = ms.grad(loss, (0, 1))(w1, w2)
    return {"w1": (d1, (0, start)), "w2": (d2, (start, 0))}
