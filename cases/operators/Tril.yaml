description: Tril splits the matrix itself, and each rank moves the diagonal to suit its block.
tags: [shape]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [4, 6]
layers:
  y: {op: Tril, attrs: {diagonal: 1}, args: [x], strategy: [[2, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2]]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    layers: {loss: {op: Sin, args: [y], strategy: [[2, 2]]}}
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[1, 4]]}}
    expect: {error: shape value 6 at dim index 1 cannot be divisible by strategy value 4}
