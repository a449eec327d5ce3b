description: >-
  Under `lazy_inline`, the global norm counts each replica of a weight. The gradient is [3, 4] and its
  norm is 5, so one device subtracts [0.6, 0.8]. Two replicas give a norm of 7.07, and [0.42, 0.57].
tags: [wrong-numbers]
parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
inputs:
  x: {shape: [2, 2], init: [[1, 2], [2, 2]]}
params:
  w: {shape: [2], init: [10, 20]}
layers:
  y: {op: Mul, args: [x, w], strategy: [[2, 1], [1]]}
step: train
optimizer: {name: SGD, learning_rate: 1.0}
clip_norm: 1
expect: {numerics: true}
cases:
  bug:
    lazy_inline: true
    xfail: The squares are added over all ranks, and not divided by the number of replicas.
  inlined: {}
