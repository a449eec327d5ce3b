description: >-
  Gradient accumulation over one micro-batch updates no weight. The gradient of `w` is the sum of the
  rows of `x`, so one device subtracts [4, 6]. The ranks subtract [0, 0].
tags: [wrong-numbers]
parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
inputs:
  x: {shape: [2, 2], init: [[1, 2], [3, 4]]}
params:
  w: {shape: [2], init: [10, 20]}
layers:
  y: {op: Mul, args: [x, w], strategy: [[2, 1], [1]]}
step: train
optimizer: {name: SGD, learning_rate: 1.0}
expect: {numerics: true}
cases:
  bug:
    micro_batches: 1
    xfail: The optimizer reads the accumulated gradients, and nothing fills them.
  no-accumulation: {}
