description: IsFinite is elementwise, so rows and columns split with no exchange.
tags: [elementwise]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [2, 4], init: [[1, .inf, .nan, 2], [.nan, 3, 4, -.inf]]}
layers:
  y: {op: IsFinite, args: [x], strategy: [[2, 2]]}
cases:
  forward:
    xfail: {reason: AllGather does not take bool yet, mindspore: "<2.9"}
    expect:
      strategies: {y: [[2, 2]]}
      collectives: {AllGather: 2}
      numerics: true
  # No backward case: a truth value has no gradient.
  refused:
    layers: {y: {strategy: [[4, 1]]}}
    expect: {error: shape value 2 at dim index 0 cannot be divisible by strategy value 4}
