description: LogSoftmax splits every axis but the one that it normalizes.
tags: [normalization]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 4, 6]
layers:
  y: {op: LogSoftmax, attrs: {axis: -1}, args: [x], strategy: [[2, 2, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2, 1]]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    layers: {loss: {op: Sin, args: [y], strategy: [[2, 2, 1]]}}
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 1, 2]]}}
    expect: {error: strategy corresponding to axis dimension}
