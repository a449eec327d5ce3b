description: When ReduceAny splits the reduced axis, an AllReduce joins the partial answers.
tags: [reduction]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [4, 4], dtype: bool, init: [[0, 0, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1], [0, 0, 0, 0]]}
layers:
  y: {op: ReduceAny, args: [x, 1], strategy: [[2, 2]]}
cases:
  forward:
    xfail: {reason: AllGather does not take bool yet, mindspore: "<2.9"}
    expect:
      strategies: {y: [[2, 2]]}
      collectives:
        - {op: AllReduce, ranks: [0, 1], count: 1}
        - {op: AllGather, ranks: [0, 2], count: 1}
        - {count: 2}
      numerics: true
  # No backward case: a truth value has no gradient.
  refused:
    layers: {y: {strategy: [[1, 8]]}}
    expect: {error: shape value 4 at dim index 1 cannot be divisible by strategy value 8}
