description: GroupNorm splits only the batch.
tags: [normalization]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [4, 4, 3]
params:
  gamma: [4]
  beta: [4]
layers:
  y: {op: GroupNorm, args: [x, 2, gamma, beta], strategy: [[4, 1, 1], [1], [1]]}
outputs: [y.0]
cases:
  forward:
    expect:
      strategies: {y: [[4, 1, 1], [1], [1]]}
      slices: {gamma: [4]}
      collectives: {AllGather: 1}
      numerics: true
  backward:
    step: grad
    grad: all
    layers: {loss: {op: Sin, args: [y.0], strategy: [[4, 1, 1]]}}
    outputs: [loss]
    expect:
      collectives:
        - {op: AllReduce, layer: gamma, direction: backward, ranks: [0, 1, 2, 3], count: 1}
        - {op: AllReduce, layer: beta, direction: backward, ranks: [0, 1, 2, 3], count: 1}
        - {count: 2}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 2, 1], [1], [1]]}}
    expect: {error: only support batch dim parallel}
