description: FFT splits the batch, and never the transformed axis.
tags: [fft]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [4, 4]
layers:
  y: {op: FFT, args: [x], strategy: [[4, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[4, 1]]}
      collectives: {AllGather: 1}
      numerics: true
  backward:
    step: grad
    layers: {size: {op: ComplexAbs, args: [y], strategy: [[4, 1]]}}
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 2]]}}
    expect: {error: Cannot split tensor on Non-batch dim}
