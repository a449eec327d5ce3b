"""The cases of speed.py and soak.py. handwritten/test_nets.py has the same nets in Python."""

from dataclasses import dataclass
from itertools import cycle, islice, product
from pathlib import Path

BATCH, WIDTH = 16, 32
STEPS = ("forward", "train")

_HEAD = """\
parallel: {{parallel_mode: semi_auto_parallel, device_num: 8}}
step: {step}
inputs:
  x: [{batch}, {width}]
expect:
  slices: {{w1: [{width}, {columns}]}}
"""
_NETS = {
    "linear": """\
params:
  w1: [{width}, {hidden}]
layers:
  up: {{op: MatMul, args: [x, w1], strategy: [[{dp}, 1], [1, {mp}]]}}
  act: {{op: GeLU, args: [up], strategy: [[{dp}, {mp}]]}}
""",
    "pair": """\
params:
  w1: [{width}, {hidden}]
  w2: [{hidden}, {width}]
layers:
  up: {{op: MatMul, args: [x, w1], strategy: [[{dp}, 1], [1, {mp}]]}}
  down: {{op: MatMul, args: [up, w2], strategy: [[{dp}, {mp}], [{mp}, 1]]}}
""",
    "resplit": """\
params:
  w1: [{width}, {hidden}]
  w2: [{hidden}, {width}]
layers:
  first: {{op: MatMul, args: [x, w1], strategy: [[{dp}, 1], [1, {mp}]]}}
  second: {{op: MatMul, args: [first, w2], strategy: [[8, 1], [1, 1]]}}
""",
}


@dataclass(frozen=True)
class Spec:
    name: str
    net: str
    step: str
    hidden: int
    dp: int
    mp: int

    def yaml(self) -> str:
        sizes = {"batch": BATCH, "width": WIDTH, "columns": self.hidden // self.mp}
        return (_HEAD + _NETS[self.net]).format(**vars(self), **sizes)

    def write(self, folder: Path) -> Path:
        path = folder / f"{self.name}.yaml"
        path.write_text(self.yaml())
        return path


def specs(count: int = 100, steps: tuple[str, ...] = STEPS) -> list[Spec]:
    """No two are the same, and the steps have equal shares."""
    kinds = islice(cycle(product((2, 4, 8, 1), _NETS, steps)), count)
    return [
        Spec(f"{number:05}-{net}-{step}", net, step, 64 + 8 * number, 8 // mp, mp)
        for number, (mp, net, step) in enumerate(kinds)
    ]
