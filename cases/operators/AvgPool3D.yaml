description: AvgPool3D splits depth and height where no window crosses blocks, and never width.
tags: [pooling]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [1, 2, 4, 4, 4]
layers:
  y: {op: AvgPool3D, attrs: {kernel_size: 2, strides: 2}, args: [x], strategy: [[1, 1, 2, 2, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[1, 1, 2, 2, 1]]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    layers: {loss: {op: Sin, args: [y], strategy: [[1, 1, 2, 2, 1]]}}
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[1, 1, 1, 1, 2]]}}
    expect: {error: split the last dimension of input}
