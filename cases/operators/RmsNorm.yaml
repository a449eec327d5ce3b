description: RmsNorm splits batch and sequence, and every rank holds all of gamma.
tags: [normalization]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 4, 6]
params:
  gamma: [6]
layers:
  y: {op: RmsNorm, args: [x, gamma], strategy: [[2, 2, 1], [1]]}
outputs: [y.0]
cases:
  forward:
    expect:
      strategies: {y: [[2, 2, 1], [1]]}
      slices: {gamma: [6]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    grad: all
    layers: {loss: {op: Sin, args: [y.0], strategy: [[2, 2, 1]]}}
    outputs: [loss]
    expect:
      collectives:
        - {op: AllReduce, layer: gamma, direction: backward, ranks: [0, 1, 2, 3], count: 1}
        - {count: 1}
      numerics: true
  # Split features need an AllReduce for the mean of the squares.
  split-features:
    layers: {y: {strategy: [[2, 1, 2], [2]]}}
    expect:
      slices: {gamma: [3]}
      collectives:
        - {op: AllReduce, ranks: [0, 1], count: 1}
        - {op: AllGather, count: 2}
        - {count: 3}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 2, 1], [2]]}}
    expect: {error: Invalid gamma strategy}
