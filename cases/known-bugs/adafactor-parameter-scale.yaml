description: >-
  AdaFactor scales its step by the root mean square of a parameter's slice, not of the parameter. The
  root mean square of [1, 7] is 5, so one device subtracts [0.5, 0.5]. The ranks subtract [0.1, 0.7].
tags: [wrong-numbers]
parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
inputs:
  x: {shape: [2], init: 1}
params:
  w: {shape: [2], init: [1, 7]}
layers:
  y: {op: Mul, args: [x, w], strategy: [[2], [2]]}
step: train
optimizer: {name: AdaFactor, learning_rate: 0.1, beta1: 0.0, relative_step: false}
expect: {numerics: true}
cases:
  bug:
    xfail: No AllReduce joins the slices' mean squares.
  unscaled:
    optimizer: {scale_parameter: false}
