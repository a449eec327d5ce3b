"""llama-70b.yaml as an engineer would write it, compiled on the same virtual devices.

Prints how many AllReduce nodes the final graph has. The argument is the number of blocks.
"""

import sys

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from mindspore.common.initializer import initializer
from mindspore.ops.auto_generate import FlashAttentionScore
from mindspore.train.mind_ir_pb2 import ModelProto

from shardcase.engine.virtual import devices

BATCH, SEQ, HEADS, HIDDEN, INNER, VOCABULARY = 128, 2048, 64, 8192, 24576, 128256
DP, MP = 128, 8


def weight(*shape):
    return ms.Parameter(initializer("zeros", shape, ms.float32))


class Heads(nn.Cell):
    def __init__(self):
        super().__init__()
        self.w = weight(HIDDEN, HIDDEN)
        self.project = ops.MatMul().shard(((DP, 1), (1, MP)))
        self.split = ops.Reshape()
        self.turn = ops.Transpose().shard(((DP, 1, MP, 1),))

    def construct(self, x):
        split = self.split(self.project(x, self.w), (BATCH, SEQ, HEADS, HIDDEN // HEADS))
        return self.turn(split, (0, 2, 1, 3))


class Block(nn.Cell):
    def __init__(self):
        super().__init__()
        self.gain1, self.gain2, self.wo = weight(HIDDEN), weight(HIDDEN), weight(HIDDEN, HIDDEN)
        self.w_gate, self.w_up = weight(HIDDEN, INNER), weight(HIDDEN, INNER)
        self.w_down = weight(INNER, HIDDEN)
        self.q, self.k, self.v = Heads(), Heads(), Heads()
        self.norm = ops.auto_generate.RmsNorm().shard(((DP, 1), (1,)))
        self.attend = FlashAttentionScore(HEADS, input_layout="BNSD").shard(((DP, MP, 1, 1),) * 3)
        self.turn = ops.Transpose().shard(((DP, MP, 1, 1),))
        self.join = ops.Reshape()
        self.columns = ops.MatMul().shard(((DP, 1), (1, MP)))
        self.rows = ops.MatMul().shard(((DP, MP), (MP, 1)))
        self.add = ops.Add().shard(((DP, 1), (DP, 1)))
        self.act = ops.auto_generate.SiLU().shard(((DP, MP),))
        self.mul = ops.Mul().shard(((DP, MP), (DP, MP)))

    def construct(self, x):
        h = self.norm(x, self.gain1)[0]
        h = self.attend(self.q(h), self.k(h), self.v(h), None, None, None, None, None)[3]
        h = self.join(self.turn(h, (0, 2, 1, 3)), (BATCH * SEQ, HIDDEN))
        x = self.add(x, self.rows(h, self.wo))
        h = self.norm(x, self.gain2)[0]
        h = self.mul(self.act(self.columns(h, self.w_gate)), self.columns(h, self.w_up))
        return self.add(x, self.rows(h, self.w_down))


class Llama(nn.Cell):
    def __init__(self, blocks):
        super().__init__()
        self.table = weight(VOCABULARY, HIDDEN)
        self.embed = ops.Gather().shard(((1, 1), (DP,)))
        self.blocks = nn.CellList([Block() for _ in range(blocks)])
        self.loss = ops.ReduceMean().shard(((DP, 1),))

    def construct(self, ids):
        x = self.embed(self.table, ids, 0)
        for block in self.blocks:
            x = block(x)
        return self.loss(x, (0, 1))


def main():
    devices.attach()
    parallel = {"parallel_mode": "semi_auto_parallel", "dataset_strategy": "full_batch"}
    devices.become(0, {**parallel, "device_num": DP * MP})
    net = Llama(int(sys.argv[1]))
    step = nn.TrainOneStepCell(net, nn.Momentum(net.trainable_params(), 0.1, 0.9)).set_train()
    executor = devices.executor()
    phase, _ = executor.compile(step, ms.Tensor(np.zeros(BATCH * SEQ, np.int32)))
    graph = executor._graph_executor.get_func_graph_proto(phase, "mind_ir", False)
    print(sum("::AllReduce" in node.op_type for node in ModelProto.FromString(graph).graph.node))


if __name__ == "__main__":
    main()
