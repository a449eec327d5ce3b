"""The collectives write in place and run asynchronously, as in a training framework."""

import mindspore as ms
import numpy as np
from mindspore import mint
from mindspore.mint import distributed as dist

dist.init_process_group()
RANK, SIZE = dist.get_rank(), dist.get_world_size()
PARAMETERS = ("w1", "w2")


def own_rows(whole):
    return ms.Tensor(np.split(whole, SIZE)[RANK])


def step(tensors):
    x, target = own_rows(tensors["x"]), own_rows(tensors["target"])
    shards = [own_rows(tensors[name]) for name in PARAMETERS]

    weights = [mint.empty(tensors[name].shape) for name in PARAMETERS]
    pairs = zip(weights, shards, strict=True)
    for handle in [dist.all_gather_into_tensor(*pair, async_op=True) for pair in pairs]:
        handle.wait()

    def own_share_of_loss(w1, w2):
        return ((mint.tanh(x @ w1) @ w2 - target) ** 2).mean() / SIZE

    loss, gradients = ms.value_and_grad(own_share_of_loss, (0, 1))(*weights)
    dist.all_reduce(loss)
    results = {"loss": loss}
    for name, shard, gradient in zip(PARAMETERS, shards, gradients, strict=True):
        dist.reduce_scatter_tensor(summed := mint.empty_like(shard), gradient)
        results[name] = summed, (RANK * len(shard), 0)
    return results
