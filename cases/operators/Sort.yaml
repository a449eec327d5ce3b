description: Sort splits every axis but the sorted one, in values and indices.
tags: [sorting]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 4, 6]
layers:
  y: {op: Sort, args: [x], strategy: [[2, 2, 1]]}
outputs: [y.0, y.1]
cases:
  forward:
    expect:
      strategies: {y: [[2, 2, 1]]}
      collectives: {AllGather: 4}
      numerics: true
  backward:
    step: grad
    layers: {loss: {op: Sin, args: [y.0], strategy: [[2, 2, 1]]}}
    outputs: [loss]
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 1, 2]]}}
    expect: {error: strategy corresponding to axis dimension}
