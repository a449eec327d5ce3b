"""`clip_norm` limits the norm of all gradients together, however they are split."""

import pytest

# The gradients of the sum are the inputs. Their norm is that of (3, 4, 12), which is 13.
CASE = """
parallel: {parallel_mode: semi_auto_parallel, device_num: 2, full_batch: true}
inputs: {x: {shape: [2], init: [3, 4]}, z: {shape: [2], init: [12, 0]}}
params: {split: [2], whole: [2]}
layers:
  a: {op: Mul, args: [x, split], strategy: [[2], [2]]}
  b: {op: Mul, args: [z, whole], strategy: [[1], [1]]}
  y: {op: Add, args: [a, b], strategy: [[1], [1]]}
step: train
optimizer: {name: Momentum, learning_rate: 1.0}
clip_norm: 6.5
expect: {numerics: true}
"""


def test_every_rank_scales_by_the_norm_of_the_whole_gradients(judge):
    result = judge(CASE)
    assert result.numerics.verified, result.problems
    changes = {item.name: item.largest_value for item in result.numerics.compared}
    assert (changes["split"], changes["whole"]) == pytest.approx((2, 6), rel=1e-5)
