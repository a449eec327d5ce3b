description: TensorScatterMax splits only the axes that its indices do not address.
tags: [scatter]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [8, 4]
  index: {shape: [4, 1], dtype: int32, init: [[6], [0], [3], [5]]}
  updates: [4, 4]
layers:
  y: {op: TensorScatterMax, args: [x, index, updates], strategy: [[1, 4], [1, 1], [1, 4]]}
cases:
  forward:
    expect:
      strategies: {y: [[1, 4], [1, 1], [1, 4]]}
      collectives: {AllGather: 1}
      numerics: true
  backward:
    step: grad
    layers: {loss: {op: Sin, args: [y], strategy: [[1, 4]]}}
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 2], [1, 1], [1, 2]]}}
    expect: {error: cannot be shard at gather dims}
