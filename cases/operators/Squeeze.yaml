description: Squeeze drops an axis of length 1, and keeps the other splits.
tags: [shape]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [4, 1, 6]
layers:
  y: {op: Squeeze, attrs: {axis: 1}, args: [x], strategy: [[2, 1, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 1, 2]]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    layers: {loss: {op: Sin, args: [y], strategy: [[2, 2]]}}
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 2, 1]]}}
    expect: {error: shape value 1 at dim index 1 cannot be divisible by strategy value 2}
