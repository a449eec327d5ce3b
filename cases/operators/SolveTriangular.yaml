description: SolveTriangular splits only the batch.
tags: [linalg]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  a: {shape: [4, 2, 2], init: {uniform: [1, 2]}}
  b: [4, 2, 3]
layers:
  y: {op: SolveTriangular, args: [a, b], strategy: [[4, 1, 1], [4, 1, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[4, 1, 1], [4, 1, 1]]}
      collectives: {AllGather: 1}
      numerics: true
  backward:
    step: grad
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 2, 1], [2, 2, 1]]}}
    expect: {error: not a valid data parallel strategy}
