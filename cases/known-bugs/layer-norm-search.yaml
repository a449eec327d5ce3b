description: >-
  The default search of auto_parallel crashes with SIGFPE on a LayerNorm over more than one axis. One
  device and the other searches accept this LayerNorm.
tags: [crash]
parallel: {parallel_mode: auto_parallel, device_num: 2}
inputs:
  x: [2, 2, 2, 2]
params:
  gamma: [2, 2, 2]
  beta: [2, 2, 2]
layers:
  norm: {op: LayerNorm, args: [x, gamma, beta]}
  y: {op: ReLU, args: [norm.0]}
expect: {numerics: true}
cases:
  bug:
    xfail: The search gives gamma a strategy of one dimension, and divides by a value past its end.
  propagation:
    parallel: {search_mode: sharding_propagation}
