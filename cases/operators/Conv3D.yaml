description: When Conv3D splits the input channels, an AllReduce sums the partial results.
tags: [convolution]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 2, 4, 4, 4]
params:
  w: [2, 2, 2, 2, 2]
layers:
  y:
    op: Conv3D
    attrs: {out_channel: 2, kernel_size: 2, stride: 2}
    args: [x, w]
    strategy: [[2, 2, 1, 1, 1], [1, 2, 1, 1, 1]]
cases:
  forward:
    expect:
      strategies: {y: [[2, 2, 1, 1, 1], [1, 2, 1, 1, 1]]}
      slices: {w: [2, 1, 2, 2, 2]}
      collectives:
        - {op: AllReduce, ranks: [0, 1], count: 1}
        - {op: AllGather, ranks: [0, 2], count: 1}
        - {count: 2}
      numerics: true
  backward:
    step: grad
    grad: all
    layers: {loss: {op: Sin, args: [y], strategy: [[2, 1, 1, 1, 1]]}}
    expect:
      collectives:
        - {op: AllReduce, layer: y, direction: forward, ranks: [0, 1], count: 1}
        - {op: AllReduce, layer: y, direction: backward, ranks: [0, 1], count: 1}
        - {op: AllReduce, layer: w, direction: backward, ranks: [0, 2], count: 1}
        - {count: 3}
      numerics: true
  refused:
    layers: {y: {strategy: [[1, 1, 1, 1, 2], [1, 1, 1, 1, 1]]}}
    expect: {error: split the last dimension of input}
