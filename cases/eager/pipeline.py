"""Rank 0 is the first stage, and rank 1 the second. Each returns its own parameter's gradient."""

import mindspore as ms
import numpy as np
from mindspore import mint
from mindspore.mint import distributed as dist

dist.init_process_group()
MICRO_BATCHES = 2


def micro_batches(whole):
    return [ms.Tensor(part) for part in np.split(whole, MICRO_BATCHES)]


def first_stage(tensors):
    w1, batches = ms.Tensor(tensors["w1"]), micro_batches(tensors["x"])
    # With `send`, both stages would wait: this one for its second activation to be taken, and the
    # other for its first gradient.
    sends = [dist.isend(mint.tanh(x @ w1), 1) for x in batches]
    total = 0
    for x in batches:
        dist.recv(slope := mint.empty((len(x), w1.shape[1])), 1)
        total += ms.grad(lambda w, x, slope: (mint.tanh(x @ w) * slope).sum())(w1, x, slope)
    for handle in sends:
        handle.wait()
    return {"w1": total}


def second_stage(tensors):
    w2, total = ms.Tensor(tensors["w2"]), 0
    for sens in micro_batches(tensors["sens"]):
        dist.recv(act := mint.empty((len(sens), len(w2))), 0)
        d_act, d_w2 = ms.grad(lambda act, w, sens: (act @ w * sens).sum(), (0, 1))(act, w2, sens)
        dist.send(d_act, 0)
        total += d_w2
    return {"w2": total}


def step(tensors):
    return (first_stage, second_stage)[dist.get_rank()](tensors)
