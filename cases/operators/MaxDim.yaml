description: MaxDim splits the axes that it does not search, in both of its outputs.
tags: [reduction]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 4, 6]
layers:
  y: {op: MaxDim, args: [x, 2], strategy: [[2, 2, 1]]}
outputs: [y.0, y.1]
cases:
  forward:
    expect:
      strategies: {y: [[2, 2, 1]]}
      collectives: {AllGather: 4}
      numerics: true
  backward:
    step: grad
    outputs: [y.0]
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 1, 2]]}}
    expect: {error: dimension 'dim' can not be split}
