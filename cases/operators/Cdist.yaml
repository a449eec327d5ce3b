description: Cdist splits both sets of points, and a rank gets one block of the distances.
tags: [linalg]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  a: [4, 6]
params:
  b: [8, 6]
layers:
  y: {op: Cdist, args: [a, b], strategy: [[2, 1], [2, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 1], [2, 1]]}
      slices: {b: [4, 6]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    grad: all
    expect:
      collectives:
        - {op: AllReduce, layer: b, direction: backward, ranks: [0, 2], count: 1}
        - {count: 1}
      numerics: true
  refused:
    layers: {y: {strategy: [[1, 2], [1, 2]]}}
    expect: {error: last dimension of each input cannot be shard}
