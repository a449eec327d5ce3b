"""A Cell as it would be written in a model's own code, for imported-cell.yaml."""

from mindspore import nn, ops


class GatedMlp(nn.Cell):
    def __init__(self, hidden: int, inner: int, dp: int, mp: int) -> None:
        super().__init__()
        self.gate = nn.Dense(hidden, inner, has_bias=False)
        self.up = nn.Dense(hidden, inner, has_bias=False)
        self.down = nn.Dense(inner, hidden, has_bias=False)
        self.act = ops.GeLU().shard(((dp, mp),))
        self.mul = ops.Mul().shard(((dp, mp), (dp, mp)))
        # Dense keeps its weight as [out, in].
        self.gate.matmul.shard(((dp, 1), (mp, 1)))
        self.up.matmul.shard(((dp, 1), (mp, 1)))
        self.down.matmul.shard(((dp, mp), (1, mp)))

    def construct(self, x):
        return self.down(self.mul(self.act(self.gate(x)), self.up(x)))
