description: SliceExt splits every axis but the one that it cuts.
tags: [shape]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 6, 4]
layers:
  y: {op: SliceExt, args: [x, 1, 1, 5, 1], strategy: [[2, 1, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 1, 2]]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    layers: {loss: {op: Sin, args: [y], strategy: [[2, 1, 2]]}}
    expect:
      collectives: {}
      # No numerics: on the CPU, one device's gradient is zero, which would prove nothing.
  refused:
    layers: {y: {strategy: [[2, 2, 1]]}}
    expect: {error: 'not fully fetched, the dimension can not be split'}
