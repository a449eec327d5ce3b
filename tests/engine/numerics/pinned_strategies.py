"""Writes to a file the strategies that the check with random weights pins after a search."""

import sys
from pathlib import Path

from shardcase.case import load_text
from shardcase.engine.numerics.ranks import member
from shardcase.engine.numerics.weighting import _without_search
from shardcase.engine.virtual import devices
from shardcase.program.paths import layers_by_path
from shardcase.protocol import encode

CASE = """
parallel: {parallel_mode: auto_parallel, search_mode: sharding_propagation, device_num: 2}
inputs: {x: [4, 4]}
cells:
  negated: {inputs: [a], layers: {inner: {op: Neg, args: [a]}}}
layers:
  turned: {op: Transpose, args: [x, [1, 0]], strategy: [[2, 1]]}
  block: {cell: negated, args: [turned]}
  last: {op: Sin, args: [block]}
"""


def main():
    (case,) = load_text(CASE)
    devices.attach()
    pinned = _without_search(case.program, [member(case.program, 0)])
    found = {path: layer.strategy for path, layer in layers_by_path(pinned).items()}
    Path(sys.argv[1]).write_text(encode(found))


if __name__ == "__main__":
    main()
