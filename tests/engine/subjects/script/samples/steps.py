"""Ways in which a script comes to its step. Each function is one script, for 8 devices."""

import argparse
import contextlib
import os
import shutil
import sys
import time
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import mint, nn, ops
from mindspore.communication import get_group_size, get_rank, init
from mindspore.nn.utils import no_init_parameters
from mindspore.parallel.auto_parallel import AutoParallel
from mindspore.parallel.nn import GradAccumulation, Pipeline

ms.set_device("Ascend")
ms.set_context(mode=ms.GRAPH_MODE)
ms.runtime.set_memory(max_size="28GB")
if "FORGET_INIT" not in os.environ:
    init()


def ones(*shape):
    return ms.Tensor(np.ones(shape, "float32"))


class Block(nn.Cell):
    def __init__(self, width, strategy):
        super().__init__()
        self.w = ms.Parameter(ops.ones((8, width)) * 0.5)
        self.mask = nn.ReLU()(ops.tril(ops.ones((8, width)))).clone()
        self.product = ops.MatMul().shard(strategy)

    def construct(self, x):
        y = self.product(x, self.w)  # product
        return y * self.mask  # mask


class Blocks(nn.Cell):
    def __init__(self, last_width=8):
        super().__init__()
        self.blocks = nn.CellList([Block(8, ((1, 8), (8, 1))), Block(last_width, ((2, 1), (1, 4)))])

    def construct(self, x):
        for block in self.blocks:
            x = block(x)
        return x


def forward():
    AutoParallel(Blocks())(ones(1, 8))


def width_not_divisible():
    AutoParallel(Blocks(last_width=6))(ones(1, 8))


def wrong_input():
    AutoParallel(Blocks())(ones(1, 7))


def plain_function():
    product, weight = ops.MatMul().shard(((1, 8), (8, 1))), ms.Parameter(ones(8, 8), name="w")

    def score(x):
        return product(x, weight)  # plain product

    AutoParallel(score)(ones(1, 8))


def accumulating_model():
    rows = ms.dataset.NumpySlicesDataset(
        (np.ones((8, 64), "float32"), np.ones((8, 8), "float32")), ["x", "y"]
    )
    with no_init_parameters():
        net = nn.SequentialCell(nn.Dense(64, 512), nn.Dense(512, 8))
        optimizer = nn.SGD(net.trainable_params())
    sharded = AutoParallel(GradAccumulation(nn.WithLossCell(net, nn.MSELoss()), 2))
    sharded.hsdp()
    ms.Model(sharded, optimizer=optimizer).train(1, rows.batch(4), dataset_sink_mode=True)


def pipeline(training=True, rows=4):
    with no_init_parameters():
        net = nn.SequentialCell(nn.Dense(8, 8, has_bias=False), nn.Dense(8, 8, has_bias=False))
        optimizer = nn.SGD(net.trainable_params())
        reducer = nn.PipelineGradReducer(optimizer.parameters)
    stages = {"_backbone.0": 0, "_backbone.1": 1, "_loss_fn": 1}
    staged = Pipeline(nn.WithLossCell(net, nn.MSELoss()), 2, stage_config=stages)
    staged.set_train(training)
    gradients = ops.value_and_grad(staged, None, optimizer.parameters)

    @ms.jit
    def train(x, y):
        loss, found = gradients(x, y)
        optimizer(reducer(found))
        return loss

    step = AutoParallel(train)
    step.pipeline(stages=2)
    step(ones(rows, 8), ones(rows, 8))


def pipeline_not_in_training():
    pipeline(training=False)


def pipeline_with_other_batches():
    pipeline(rows=4 if get_rank() < 4 else 8)


def tries_a_batch_first():
    net = Blocks()
    optimizer = nn.SGD(net.trainable_params())
    AutoParallel(net)(ones(1, 8))
    AutoParallel(nn.TrainOneStepCell(net, optimizer))(ones(1, 8))


def optimizer_made_too_late():
    with no_init_parameters():
        net = nn.WithLossCell(nn.Dense(8, 8), nn.MSELoss())
    step = nn.TrainOneStepCell(net, nn.SGD(net.trainable_params()))
    AutoParallel(step)(ones(1, 8), ones(1, 8))


def builds_first():
    assert not mint.distributed.is_initialized()
    mint.distributed.init_process_group()
    ms.device_context.ascend.op_precision.precision_mode("allow_fp32_to_fp16")
    ms.device_context.ascend.op_debug.execute_timeout(600)
    ms.device_context.ascend.op_tuning.op_compile(False)
    rows = ms.dataset.NumpySlicesDataset(np.ones((4, 8), "float32"))
    ms.Model(AutoParallel(Blocks())).build(rows.batch(1))


def forgets_graph_mode():
    ms.set_context(mode=ms.PYNATIVE_MODE)
    forward()


def reads_a_queue():
    rows = ms.dataset.NumpySlicesDataset(np.ones((4, 8), "float32"))
    ms.data_sink(AutoParallel(Blocks()), rows.batch(1))()


def optimizer_outside():
    net = Blocks()
    optimizer = nn.Adam(net.trainable_params())
    optimizer(AutoParallel(ms.jit(ms.grad(net, None, optimizer.parameters)))(ones(1, 8)))


def two_graphs():
    ms.set_auto_parallel_context(parallel_mode="data_parallel")
    net = nn.Dense(8, 4)
    reducer = nn.DistributedGradReducer(net.trainable_params())
    gradients = ms.grad(net, None, net.trainable_params())(ones(2, 8))
    assert [gradient.shape for gradient in gradients] == [(4, 8), (4,)]
    reducer(gradients)  # reducer


def evaluates_first():
    ms.set_auto_parallel_context(parallel_mode="data_parallel")
    assert nn.Dense(8, 4)(ones(2, 8)).shape == (2, 4)
    plain_function()


def constant_from_a_graph():
    width = int(ms.grad(ops.square)(nn.ReLU()(ones(1) * 4)))
    AutoParallel(Blocks(width))(ones(1, 8))


def waits_first():
    mint.distributed.barrier()
    mint.distributed.broadcast(ones(2), 1)
    plain_function()


def sums_first():
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel")
    ops.AllReduce()(ones(2))


def catches_everything():
    for _ in range(2):
        with contextlib.suppress(BaseException):
            plain_function()


def writes():
    Path("../shared/../beside.txt").write_text("through a link, and out again")
    assert (get_rank(), get_group_size(), os.environ["RANK_SIZE"]) == (0, 8, "8")
    assert (sys.argv[1:], os.environ["COLOUR"]) == (["--fast"], "red")
    assert Path("../shared/big.bin").read_text() == "shared"
    for name in ("notes.txt", "../shared/big.bin"):
        with Path(name).open("a") as file:
            file.write(", changed")
        assert Path(name).read_text().endswith(", changed")
    shutil.rmtree("../shared")
    Path(__file__).with_name("new.txt").write_text("new")
    plain_function()


def forks():
    if os.fork():
        os.wait()
        plain_function()


def compiles_in_a_fork():
    if os.fork() == 0:
        plain_function()
    os.wait()


def raises():
    raise KeyError("learning_rate")  # raise


class Checking(nn.Cell):
    def __init__(self, misspells):
        super().__init__()
        self.misspells = misspells

    def construct(self, x):
        if self.misspells:
            return x * self.wieght  # misspelt attribute
        raise ValueError("8 is not divisible by 3")  # raise in a graph


def raises_in_a_graph():
    AutoParallel(Checking(misspells=False))(ones(8, 8))


def misspells_in_a_graph():
    AutoParallel(Checking(misspells=True))(ones(8, 8))


def reads_input():
    input()


def exits():
    sys.exit(3)


def lacks_an_argument():
    parser = argparse.ArgumentParser()
    parser.add_argument("--data", required=True)
    parser.parse_args()


def hangs():
    time.sleep(1000)


def does_nothing():
    sys.exit(0)


def other_count():
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", device_num=16)
    nn.ReLU()(ones(1, 8))


def needs_a_device():
    mint.nn.functional.mish(ones(2)).asnumpy()
