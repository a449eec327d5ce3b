description: ArgMinWithValue splits the axes that it does not search, in both of its outputs.
tags: [reduction]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 4, 6]
layers:
  y: {op: ArgMinWithValue, attrs: {axis: 2}, args: [x], strategy: [[2, 2, 1]]}
outputs: [y.0, y.1]
cases:
  forward:
    expect:
      strategies: {y: [[2, 2, 1]]}
      collectives: {AllGather: 4}
      numerics: true
  backward:
    step: grad
    outputs: [y.1]
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[4, 1, 1]]}}
    expect: {error: shape value 2 at dim index 0 cannot be divisible by strategy value 4}
