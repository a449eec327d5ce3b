description: IRFFTN splits the batch, and never the transformed axes.
tags: [fft]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [4, 4, 4]
layers:
  y: {op: IRFFTN, args: [x, null, [1, 2]], strategy: [[4, 1, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[4, 1, 1]]}
      collectives: {AllGather: 1}
      numerics: true
  backward:
    step: grad
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 2, 1]]}}
    expect: {error: Cannot split tensor on Non-batch dim}
