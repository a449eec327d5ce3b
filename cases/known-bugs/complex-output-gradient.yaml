description: >-
  The gradient of a split, complex output compiles only on rank 0. The backward pass starts from a
  tensor of ones that already has a slice's shape. That tensor is sliced again, which leaves nothing
  for the other ranks.
tags: [wrongly-refused]
parallel: {parallel_mode: semi_auto_parallel, device_num: 2, global_rank: all}
inputs:
  x: [2, 4]
layers:
  y: {op: FFT, args: [x], strategy: [[2, 1]]}
step: grad
expect: {numerics: true}
cases:
  bug:
    xfail: Rank 1 is refused for an empty shape.
  real-output:
    layers: {size: {op: ComplexAbs, args: [y], strategy: [[2, 1]]}}
