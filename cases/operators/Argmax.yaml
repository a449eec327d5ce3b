description: Argmax splits the axes that it does not search with no exchange.
tags: [reduction]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 4, 6]
layers:
  y: {op: Argmax, attrs: {axis: 2}, args: [x], strategy: [[2, 2, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2, 1]]}
      collectives: {AllGather: 2}
      numerics: true
  # No backward case: an index has no gradient.
  refused:
    layers: {y: {strategy: [[4, 1, 1]]}}
    expect: {error: shape value 2 at dim index 0 cannot be divisible by strategy value 4}
