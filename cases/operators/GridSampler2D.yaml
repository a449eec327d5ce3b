description: GridSampler2D splits only the batch.
tags: [image]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [4, 2, 4, 4]
  grid: {shape: [4, 3, 3, 2], init: {uniform: [-1, 1]}}
layers:
  y: {op: GridSampler2D, args: [x, grid], strategy: [[4, 1, 1, 1], [4, 1, 1, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[4, 1, 1, 1], [4, 1, 1, 1]]}
      collectives: {AllGather: 1}
      numerics: true
  backward:
    step: grad
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 1, 1, 1], [4, 1, 1, 1]]}}
    expect: {error: strategy of the input_x and grid should be same}
