description: A sum as the loss, scaled by a scalar. Based on test_sum_as_loss in MindSpore 1.x.
tags: [reference]
parallel: {parallel_mode: semi_auto_parallel, device_num: 16}
inputs:
  x: [64, 32]
  y: [64, 32]
consts:
  two: {shape: [], init: 2}  # the original test uses scalar_to_array, which MindSpore has removed
layers:
  fc: {op: MatMul, args: [x, y], attrs: {transpose_b: true}, strategy: [[4, 1], [4, 1]]}
  sum: {op: ReduceSum, args: [fc, [0, 1]], attrs: {keep_dims: false}, strategy: [[4, 1]]}
  loss: {op: Mul, args: [sum, two], strategy: [[], []]}
step: grad
expect:
  strategies: {fc: [[4, 1], [4, 1]], sum: [[4, 1]], loss: [[], []]}
  # `sum` wants whole rows of the 4 x 4 blocks that `fc` leaves. The gradients need no forward
  # value of it, so the only collective left is the gradient of that AllGather.
  collectives:
    - {count: 1}
    - {op: ReduceScatter, layer: sum, direction: backward, ranks: [0, 1, 2, 3], count: 1}
  max_comm_bytes: 3072  # 3/4 of [16, 64] float32
  numerics: true
