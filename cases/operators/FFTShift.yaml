description: FFTShift splits the batch axes, and never the rolled one.
tags: [fft]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 2, 6]
layers:
  y: {op: FFTShift, args: [x, [2]], strategy: [[2, 2, 1]]}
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
    expect: {error: Cannot split tensor on Non-batch dim}
