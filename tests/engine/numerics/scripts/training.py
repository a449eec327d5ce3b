"""The usual ways to train a classifier on several devices. Each is a function."""

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from mindspore.communication import get_group_size, get_rank, init
from mindspore.dataset import NumpySlicesDataset
from mindspore.nn.utils import no_init_parameters
from mindspore.parallel.auto_parallel import AutoParallel
from mindspore.parallel.nn import Pipeline

ms.set_context(mode=ms.GRAPH_MODE)
init()


class Classifier(nn.Cell):
    def __init__(self):
        super().__init__()
        self.front = nn.Dense(6, 8, has_bias=False, activation="tanh")
        self.back = nn.Dense(8, 4, has_bias=False)
        self.one_hot = nn.OneHot(depth=4)

    def construct(self, x, labels):
        return ops.square(self.back(self.front(x)) - self.one_hot(labels)).mean()


def batches(shards=None):
    shards = shards or get_group_size()
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(32, 6)).astype("float32"), rng.integers(0, 4, 32).astype("int32")
    rows = NumpySlicesDataset(columns, num_shards=shards, shard_id=get_rank() % shards)
    return rows.batch(4)


def fit(net, sink=False):
    model = ms.Model(net, optimizer=nn.SGD(net.trainable_params(), 0.1))
    model.train(1, batches(), dataset_sink_mode=sink)


def from_a_queue():
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel")
    fit(Classifier(), sink=True)


def scaled_by_a_setting():
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", gradients_mean=True)
    fit(Classifier())


def data_parallel():
    ms.set_auto_parallel_context(parallel_mode="data_parallel", gradients_mean=True)
    fit(Classifier())


def without_an_update():
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel")
    net = Classifier()
    step = nn.TrainOneStepCell(net, nn.Momentum(net.trainable_params(), 0.1, 0.9, loss_scale=1e38))
    step(*next(iter(batches())))


def update_outside_the_graph():
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel")
    net = Classifier()
    optimizer = nn.SGD(net.trainable_params(), 0.1)
    gradients_of = ms.grad(net, None, optimizer.parameters)

    @ms.jit
    def gradients(x, labels):
        return gradients_of(x, labels)

    optimizer(gradients(*next(iter(batches()))))


def pipeline():
    with no_init_parameters():
        net = Classifier()
        # The schedule adds tensors of the shape [1], and the micro-batches add those of [].
        optimizer = nn.SGD(net.trainable_params(), nn.CosineDecayLR(0.01, 0.1, 10))
    stages = {"front": 0, "back": 1, "one_hot": 1}
    staged = AutoParallel(Pipeline(net, 2, stage_config=stages), parallel_mode="semi_auto")
    staged.pipeline(stages=2)
    ms.Model(staged, optimizer=optimizer).train(1, batches(get_group_size() // 2))


class OwnReducer(nn.Cell):
    def __init__(self, weights, waits_for_all):
        super().__init__(auto_prefix=False)
        self.accu_grads = weights.clone(prefix="accu_grads", init="zeros")
        self.waits_for_all = waits_for_all

    def construct(self, gradients):
        reduced = ()
        for index in range(len(gradients)):
            awaited = gradients if self.waits_for_all else gradients[index]
            total = ops.depend(self.accu_grads[index], awaited)
            mean = total / 2
            reduced += (ops.depend(mean, ops.assign(total, ops.zeros_like(mean))),)
        return reduced


def own_reducer(waits_for_all=False):
    """It also keeps statistics in parameters, as MindFormers does."""
    with no_init_parameters():
        net = nn.SequentialCell(nn.Dense(6, 6, has_bias=False), nn.Dense(6, 6, has_bias=False))
        optimizer = nn.SGD(net.trainable_params(), 0.1)
        reducer = OwnReducer(optimizer.parameters, waits_for_all)
    stages = {"_backbone.0": 0, "_backbone.1": 1, "_loss_fn": 1}
    staged = Pipeline(nn.WithLossCell(net, nn.MSELoss()), 2, stage_config=stages).set_train()
    gradients_of = ops.value_and_grad(staged, None, optimizer.parameters)
    total, mean = (ms.Parameter([0.0], name, requires_grad=False) for name in ("total", "mean"))

    @ms.jit
    def train(x, y):
        loss, gradients = gradients_of(x, y)
        optimizer(reducer(gradients))
        ops.assign_add(total, loss)
        ops.assign_add(mean, loss / 0.0)
        return loss

    step = AutoParallel(train)
    step.pipeline(stages=2)
    step(*(ms.Tensor(np.random.default_rng(n).normal(size=(4, 6)), ms.float32) for n in (0, 1)))


def own_reducer_that_waits_for_all():
    own_reducer(waits_for_all=True)
