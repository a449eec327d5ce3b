"""A rank has some of the tokens outside the projections, and some of the features inside them."""

import sys

import mindspore as ms
import numpy as np
from mindspore import mint, ops
from mindspore.mint import distributed as dist

dist.init_process_group()
RANK, SIZE = dist.get_rank(), dist.get_world_size()
DTYPE = getattr(ms, sys.argv[1])
SPLIT_DIMENSIONS = {"x": 0, "w_gate": 1, "w_up": 1, "w_down": 0}


def own_slice(whole, dimension):
    return ms.Tensor(np.split(whole, SIZE, dimension)[RANK], DTYPE)


def with_offsets(part, dimension):
    return part, [RANK * size * (at == dimension) for at, size in enumerate(part.shape)]


def block(gain, x, w_gate, w_up, w_down):
    tokens = ops.AllGather()(ops.rms_norm(x, gain)[0])
    hidden = ops.swiglu(mint.cat([tokens @ w_gate, tokens @ w_up], -1))
    return x + ops.ReduceScatter()(hidden @ w_down)


def step(tensors):
    gain = ms.Tensor(tensors["gain"], DTYPE)
    slices = [own_slice(tensors[name], at) for name, at in SPLIT_DIMENSIONS.items()]
    sens = own_slice(tensors["sens"], 0)
    gradients_of = ms.grad(lambda *args: (block(*args) * sens).sum(), (0, 1, 2, 3, 4))
    d_gain, *others = gradients_of(gain, *slices)
    dist.all_reduce(d_gain)  # each rank has seen only its own tokens
    pairs = zip(SPLIT_DIMENSIONS.items(), others, strict=True)
    return {"gain": d_gain, **{name: with_offsets(part, at) for (name, at), part in pairs}}
