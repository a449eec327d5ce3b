description: GatherD splits data and index alike, on the axes that it does not pick from.
tags: [lookup]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 6, 4]
  index: {shape: [2, 3, 4], dtype: int32, init: {randint: [0, 6]}}
layers:
  y: {op: GatherD, args: [x, 1, index], strategy: [[2, 1, 2], [2, 1, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 1, 2], [2, 1, 2]]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    layers: {loss: {op: Sin, args: [y], strategy: [[2, 1, 2]]}}
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 1, 2], [2, 1, 1]]}}
    expect: {error: should be same}
