description: Convolution splits the batch, and never height or width.
tags: [convolution]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [4, 2, 4, 4]
params:
  w: [4, 2, 2, 2]
layers:
  y:
    op: Convolution
    args: [x, w, null, [2, 2], [0, 0], [1, 1], false, [0, 0], 1]
    strategy: [[4, 1, 1, 1], [1, 1, 1, 1]]
cases:
  forward:
    expect:
      strategies: {y: [[4, 1, 1, 1], [1, 1, 1, 1]]}
      slices: {w: [4, 2, 2, 2]}
      collectives: {AllGather: 1}
      # No numerics: MindSpore has no CPU kernel for Convolution.
  backward:
    step: grad
    grad: all
    layers: {loss: {op: Sin, args: [y], strategy: [[4, 1, 1, 1]]}}
    expect:
      collectives:
        - {op: AllReduce, layer: w, direction: backward, ranks: [0, 1, 2, 3], count: 1}
        - {count: 1}
      # No numerics: as above.
  refused:
    layers: {y: {strategy: [[1, 1, 2, 1], [1, 1, 1, 1]]}}
    expect: {error: Do not support split H or W}
