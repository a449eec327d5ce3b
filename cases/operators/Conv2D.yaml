description: >-
  When Conv2D splits height and width, neighbours exchange the halo that the kernel reaches.
tags: [convolution]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 2, 8, 8]
params:
  w: [4, 2, 3, 3]
layers:
  y:
    op: Conv2D
    attrs: {out_channel: 4, kernel_size: 3, pad_mode: same}
    args: [x, w]
    strategy: [[1, 1, 2, 2], [1, 1, 1, 1]]
cases:
  forward:
    expect:
      strategies: {y: [[1, 1, 2, 2], [1, 1, 1, 1]]}
      slices: {w: [4, 2, 3, 3]}
      collectives: {NeighborExchangeV2: 1, AllGather: 2}
      numerics: true
  backward:
    step: grad
    grad: all
    layers: {loss: {op: Sin, args: [y], strategy: [[1, 1, 2, 2]]}}
    expect:
      collectives:
        - {op: NeighborExchangeV2, direction: forward, count: 1}
        - {op: NeighborExchangeV2Grad, direction: backward, count: 1}
        - {op: AllReduce, layer: w, direction: backward, ranks: [0, 1, 2, 3], count: 1}
        - {count: 3}
      numerics: true
  # Input channels are contracted, so their split needs an AllReduce.
  channels:
    layers: {y: {strategy: [[1, 2, 1, 1], [2, 2, 1, 1]]}}
    expect:
      slices: {w: [2, 1, 3, 3]}
      collectives:
        - {op: AllReduce, ranks: [0, 2], count: 1}
        - {op: AllGather, ranks: [0, 1], count: 1}
        - {count: 2}
      numerics: true
  refused:
    layers: {y: {strategy: [[1, 2, 1, 1], [1, 1, 1, 1]]}}
    expect: {error: shard num of c-in for input strategy is 2}
