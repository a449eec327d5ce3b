"""A user's own Cell, for an `import` layer."""

from mindspore import nn, ops


class Twice(nn.Cell):
    def __init__(self):
        super().__init__()
        self.add = ops.Add()

    def construct(self, x, y):
        return self.add(x, y), y
