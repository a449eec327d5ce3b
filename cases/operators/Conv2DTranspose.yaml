description: Conv2DTranspose contracts the first axis of its kernel, whose split needs an AllReduce.
tags: [convolution]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 4, 4, 4]
params:
  w: [4, 2, 2, 2]
layers:
  y:
    op: Conv2DTranspose
    attrs: {out_channel: 4, kernel_size: 2, stride: 2}
    args: [x, w, [2, 2, 8, 8]]
    strategy: [[2, 2, 1, 1], [2, 1, 1, 1]]
cases:
  forward:
    expect:
      strategies: {y: [[2, 2, 1, 1], [2, 1, 1, 1]]}
      slices: {w: [2, 2, 2, 2]}
      collectives:
        - {op: AllReduce, ranks: [0, 1], count: 1}
        - {op: AllGather, ranks: [0, 2], count: 1}
        - {count: 2}
      numerics: true
  backward:
    step: grad
    grad: all
    layers: {loss: {op: Sin, args: [y], strategy: [[2, 1, 1, 1]]}}
    expect:
      collectives:
        - {op: AllReduce, layer: y, direction: forward, ranks: [0, 1], count: 1}
        - {op: AllReduce, layer: y, direction: backward, ranks: [0, 1], count: 1}
        - {op: AllReduce, layer: w, direction: backward, ranks: [0, 2], count: 1}
        - {count: 3}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 2, 1, 1], [1, 1, 1, 1]]}}
    expect: {error: shard num of c-out for input strategy is 2}
