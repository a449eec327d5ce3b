description: Cholesky splits the batch, and never a matrix.
tags: [linalg]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [4, 2, 2], init: [[[4, 1], [1, 3]], [[2, -1], [-1, 2]], [[9, 3], [3, 5]], [[1, 0], [0, 7]]]}
layers:
  y: {op: Cholesky, args: [x], strategy: [[4, 1, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[4, 1, 1]]}
      collectives: {AllGather: 1}
      numerics: true
  backward:
    step: grad
    expect:
      collectives: {}
      # No numerics: MindSpore has no CPU kernel for CholeskyGrad.
  refused:
    layers: {y: {strategy: [[2, 2, 1]]}}
    expect: {error: last two dimensions can not be split}
