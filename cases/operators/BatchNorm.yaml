description: BatchNorm splits its four vectors like the channels, whose statistics are independent.
tags: [normalization]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 8, 2, 2]
params:
  scale: [8]
  bias: [8]
  mean: {shape: [8], requires_grad: false}
  variance: {shape: [8], init: {uniform: [0.5, 2]}, requires_grad: false}
layers:
  y:
    op: BatchNorm
    attrs: {is_training: true}
    args: [x, scale, bias, mean, variance]
    strategy: [[1, 4, 1, 1], [4], [4], [4], [4]]
outputs: [y.0]
cases:
  forward:
    expect:
      strategies: {y: [[1, 4, 1, 1], [4], [4], [4], [4]]}
      slices: {scale: [2], variance: [2]}
      collectives: {AllGather: 1}
      numerics: true
  backward:
    step: grad
    grad: all
    layers: {loss: {op: Sin, args: [y.0], strategy: [[1, 4, 1, 1]]}}
    outputs: [loss]
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[1, 4, 1, 1], [2], [2], [2], [2]]}}
    expect: {error: Invalid strategy}
