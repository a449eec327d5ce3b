description: SquareSumAll gives two sums over every axis, and each needs an AllReduce.
tags: [reduction]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  a: [4, 8]
  b: [4, 8]
layers:
  y: {op: SquareSumAll, args: [a, b], strategy: [[2, 2], [2, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2], [2, 2]]}
      collectives:
        - {op: AllReduce, ranks: [0, 1, 2, 3], count: 2}
        - {count: 2}
      numerics: true
  # No backward case: MindSpore fails to compile its gradient when it is split.
  refused:
    layers: {y: {strategy: [[8, 1], [8, 1]]}}
    expect: {error: shape value 4 at dim index 0 cannot be divisible by strategy value 8}
