description: Transpose moves the splits along with their axes, so no data changes rank.
tags: [shape]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 4, 6]
layers:
  y: {op: Transpose, args: [x, [2, 0, 1]], strategy: [[2, 1, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 1, 2]]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[1, 1, 4]]}}
    expect: {error: shape value 6 at dim index 2 cannot be divisible by strategy value 4}
