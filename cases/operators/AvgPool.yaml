description: AvgPool splits height and width where no window crosses from one block to the next.
tags: [pooling]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [1, 2, 4, 8]
layers:
  y: {op: AvgPool, attrs: {kernel_size: 2, strides: 2}, args: [x], strategy: [[1, 1, 2, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[1, 1, 2, 2]]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    layers: {loss: {op: Sin, args: [y], strategy: [[1, 1, 2, 2]]}}
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[1, 1, 4, 1]]}}
    expect: {error: out_shape of h dimension is not divisible}
