description: ResizeNearestNeighbor splits height and width, and each rank scales its own block.
tags: [image]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [1, 2, 4, 4]
layers:
  y: {op: ResizeNearestNeighbor, attrs: {size: [8, 8]}, args: [x], strategy: [[1, 1, 2, 2]]}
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
    layers: {y: {strategy: [[1, 1, 8, 1]]}}
    expect: {error: shape value 4 at dim index 2 cannot be divisible by strategy value 8}
