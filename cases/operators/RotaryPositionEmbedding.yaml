description: RotaryPositionEmbedding splits batch and heads, over which its angles are broadcast.
tags: [attention]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 2, 4, 8]
  cos: {shape: [1, 1, 4, 8], init: {uniform: [-1, 1]}}
  sin: {shape: [1, 1, 4, 8], init: {uniform: [-1, 1]}}
layers:
  y:
    op: RotaryPositionEmbedding
    args: [x, cos, sin, 0]
    strategy: [[2, 2, 1, 1], [1, 1, 1, 1], [1, 1, 1, 1]]
cases:
  forward:
    expect:
      strategies: {y: [[2, 2, 1, 1], [1, 1, 1, 1], [1, 1, 1, 1]]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    layers: {loss: {op: Sin, args: [y], strategy: [[2, 2, 1, 1]]}}
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[1, 1, 2, 1], [1, 1, 1, 1], [1, 1, 1, 1]]}}
    expect: {error: must be equal}
