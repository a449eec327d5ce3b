description: LayerNormV3 splits batch and sequence, and every rank holds all of gamma and beta.
tags: [normalization]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 4, 6]
params:
  gamma: [6]
  beta: [6]
layers:
  y:
    op: LayerNormV3
    attrs: {begin_norm_axis: 2, begin_params_axis: 2}
    args: [x, gamma, beta]
    strategy: [[2, 2, 1], [1], [1]]
outputs: [y.0]
cases:
  forward:
    expect:
      strategies: {y: [[2, 2, 1], [1], [1]]}
      slices: {gamma: [6], beta: [6]}
      collectives: {AllGather: 2}
      # No numerics: MindSpore has no CPU kernel for LayerNormV3.
  backward:
    step: grad
    grad: all
    layers: {loss: {op: Sin, args: [y.0], strategy: [[2, 2, 1]]}}
    outputs: [loss]
    expect:
      collectives:
        - {op: AllReduce, layer: gamma, direction: backward, ranks: [0, 1, 2, 3], count: 1}
        - {op: AllReduce, layer: beta, direction: backward, ranks: [0, 1, 2, 3], count: 1}
        - {count: 2}
      # No numerics: as above.
  refused:
    layers: {y: {strategy: [[2, 1, 2], [2], [2]]}}
    expect: {error: begin_norm_axis cannot be split}
