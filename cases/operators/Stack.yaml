description: Stack splits all operands alike, and leaves the new axis whole.
tags: [shape]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  a: [4, 6]
  b: [4, 6]
layers:
  y: {op: Stack, attrs: {axis: 1}, args: [[a, b]], strategy: [[2, 2], [2, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2], [2, 2]]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    layers: {loss: {op: Sin, args: [y], strategy: [[2, 1, 2]]}}
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 2], [4, 1]]}}
    expect: {error: strategy of each input tensor must be equal}
