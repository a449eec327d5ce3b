description: SortExt splits every axis but the sorted one, in values and indices.
tags: [sorting]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 4, 6]
layers:
  y: {op: SortExt, args: [x, 1], strategy: [[2, 1, 2]]}
outputs: [y.0, y.1]
cases:
  forward:
    expect:
      strategies: {y: [[2, 1, 2]]}
      collectives: {AllGather: 4}
      # No numerics: MindSpore has no CPU kernel for SortExt.
  backward:
    step: grad
    layers: {loss: {op: Sin, args: [y.0], strategy: [[2, 1, 2]]}}
    outputs: [loss]
    expect:
      collectives: {}
      # No numerics: as above.
  refused:
    layers: {y: {strategy: [[2, 2, 1]]}}
    expect: {error: 'can not be split|strategy corresponding to axis dimension'}
