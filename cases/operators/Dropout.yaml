description: Dropout is elementwise, so each rank draws the mask of its own block.
tags: [random]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [4, 6]
layers:
  y: {op: Dropout, attrs: {keep_prob: 0.5}, args: [x], strategy: [[2, 2]]}
outputs: [y.0]
cases:
  forward:
    expect:
      strategies: {y: [[2, 2]]}
      collectives: {AllGather: 2}
      # No numerics: each rank draws other random numbers than one device.
  backward:
    step: grad
    expect:
      collectives: {}
      # No numerics: as above.
  refused:
    layers: {y: {strategy: [[1, 4]]}}
    expect: {error: shape value 6 at dim index 1 cannot be divisible by strategy value 4}
