description: >-
  RepeatInterleaveInt splits even the repeated axis, since copies stay next to each other.
tags: [shape]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 4, 4]
layers:
  y: {op: RepeatInterleaveInt, args: [x, 2, 1], strategy: [[2, 2, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2, 1]]}
      collectives: {AllGather: 2}
      # No numerics: MindSpore has no CPU kernel for RepeatInterleaveInt.
  backward:
    step: grad
    layers: {loss: {op: Sin, args: [y], strategy: [[2, 2, 1]]}}
    expect:
      collectives: {}
      # No numerics: as above.
  refused:
    layers: {y: {strategy: [[4, 1, 1]]}}
    expect: {error: shape value 2 at dim index 0 cannot be divisible by strategy value 4}
