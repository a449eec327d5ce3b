description: TraceV2 splits every axis but the two of the diagonal.
tags: [linalg]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 2, 4, 4]
layers:
  y: {op: TraceV2, args: [x, 0, 2, 3], strategy: [[2, 2, 1, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2, 1, 1]]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 1, 2, 1]]}}
    expect: {error: Cannot split tensor on Non-batch dim}
