"""One test for each way of writing a net. tests/importing imports this file."""

import json

import mindspore as ms
import numpy as np
from mindspore import nn, ops


def setup_function():
    ms.reset_auto_parallel_context()
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", device_num=8, full_batch=True)


def ones(*shape, dtype=np.float32):
    return ms.Tensor(np.ones(shape, dtype))


class Block(nn.Cell):
    def __init__(self):
        super().__init__()
        self.matmul = ops.MatMul().shard(((4, 1), (1, 1)))
        self.weight = ms.Parameter(ones(32, 32), "weight")

    def construct(self, x):
        return ops.relu(self.matmul(x, self.weight)) + x


class Stack(nn.Cell):
    def __init__(self):
        super().__init__()
        self.blocks = nn.CellList([Block(), Block()])

    def construct(self, x):
        for block in self.blocks:
            x = block(x)
        return x


class Python(nn.Cell):
    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(32, 64, has_bias=False)
        self.dense.matmul.shard(((2, 1), (4, 1)))
        self.split = ops.Split(1, 2)
        self.scale = ms.Tensor(0.1, ms.float32)

    def construct(self, x):
        left, right = self.split(self.dense(x))
        gated = (left - 1) * -right[:, ::1]
        if self.scale < 1 and gated.ndim == 2:
            gated = gated * self.scale
        return ops.reshape(gated, (gated.shape[0] // 2, -1)).astype(ms.float16)


def test_python_in_construct():
    Python().compile(ones(16, 32))


def test_repeated_blocks():
    Stack().compile(ones(16, 32))


def test_pipeline():
    ms.set_auto_parallel_context(pipeline_stages=2, global_rank=4)
    net = Stack()
    net.blocks[0].pipeline_stage, net.blocks[1].pipeline_stage = 0, 1
    optimizer = nn.Momentum(net.trainable_params(), 0.1, 0.9)
    ms.amp.build_train_network(nn.PipelineCell(net, 2), optimizer).compile(ones(16, 32))


def test_layout_and_dynamic_rows():
    class Rows(nn.Cell):
        def __init__(self):
            super().__init__()
            mesh = ms.Layout((2, 4), ("dp", "mp"))
            self.add = ops.Add().shard((mesh("dp", "mp"), mesh("mp")))
            self.bias = ms.Parameter(ones(32), "bias")

        def construct(self, x):
            return self.add(x, self.bias)

    Rows().compile(ms.Tensor(shape=[ms.Symbol(divisor=4), 32], dtype=ms.float32))


def test_tied_weights_and_their_gradients():
    class Tied(nn.Cell):
        def __init__(self):
            super().__init__()
            self.dense = nn.Dense(32, 32)

        def construct(self, x):
            return self.dense(self.dense(x))

    class ByWeights(nn.Cell):
        def __init__(self, net):
            super().__init__()
            self.net, self.weights = net, ms.ParameterTuple(net.trainable_params())

        def construct(self, *inputs):
            return ops.GradOperation(get_by_list=True)(self.net, self.weights)(*inputs)

    ByWeights(Tied()).set_train().compile(ones(16, 32))


def test_an_input_that_is_none():
    class Masked(nn.Cell):
        def construct(self, x, mask):
            return ops.relu(x) if mask is None else x * mask

    Masked().compile(ones(16, 32), None)


def test_schedule():
    net = Block()
    optimizer = nn.SGD(net.trainable_params(), ms.Tensor([0.5, 0.25], ms.float32))
    nn.TrainOneStepCell(net, optimizer).set_train().compile(ones(16, 32))


def test_dropout_twice():
    """The compiler gives the two compiles different seeds."""

    class Drop(nn.Cell):
        def __init__(self):
            super().__init__()
            self.dropout = ops.Dropout(0.5).shard(((2, 1),))

        def construct(self, x):
            return self.dropout(x)[0]

    Drop().compile(ones(16, 32))
    Drop().compile(ones(16, 32))


def test_parameter_plan_by_layout():
    class Planned(nn.Cell):
        def __init__(self):
            super().__init__()
            mesh = ms.Layout((2, 4), ("dp", "mp"))
            self.dense = nn.Dense(32, 64, has_bias=False)
            plan = {"self.dense.weight": mesh("mp", "None")}
            self.sharded = ms.shard(self.dense, (mesh("dp", "None"),), parameter_plan=plan)

        def construct(self, x):
            return self.sharded(x)

    ms.set_auto_parallel_context(parallel_mode="auto_parallel", search_mode="sharding_propagation")
    Planned().compile(ones(16, 32))


def test_speed_up(tmp_path):
    file = tmp_path / "switches.json"
    file.write_text(json.dumps({"allreduce_and_biasadd_swap": True}))
    ms.set_context(ascend_config={"parallel_speed_up_json_path": str(file)})
    Block().compile(ones(16, 32))
