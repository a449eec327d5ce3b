description: >-
  When Gather splits the rows of its table, each rank looks up its own and the results are summed.
tags: [lookup]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  ids: {shape: [4, 2], dtype: int32, init: [[0, 7], [3, 4], [5, 5], [6, 1]]}
params:
  table: [8, 8]
layers:
  y: {op: Gather, args: [table, ids, 0], strategy: [[2, 1], [2, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 1], [2, 1]]}
      slices: {table: [4, 8]}
      collectives:
        - {op: AllReduce, ranks: [0, 1], count: 1}
        - {op: AllGather, ranks: [0, 2], count: 1}
        - {count: 2}
      numerics: true
  backward:
    step: grad
    grad: all
    layers: {loss: {op: Sin, args: [y], strategy: [[2, 1, 1]]}}
    expect:
      collectives:
        - {op: AllReduce, layer: y, direction: forward, ranks: [0, 1], count: 1}
        - {op: AllReduce, layer: y, direction: backward, ranks: [0, 1], count: 1}
        - {op: AllReduce, layer: table, direction: backward, ranks: [0, 2], count: 1}
        - {count: 3}
      numerics: true
  # With the ids whole, the sum is scattered along them.
  rows:
    layers: {y: {strategy: [[4, 1], [1, 1]]}}
    expect:
      slices: {table: [2, 8]}
      collectives:
        - {op: ReduceScatter, ranks: [0, 1, 2, 3], count: 1}
        - {op: AllGather, ranks: [0, 1, 2, 3], count: 1}
        - {count: 2}
      numerics: true
  columns:
    layers: {y: {strategy: [[1, 4], [1, 1]]}}
    expect:
      slices: {table: [8, 2]}
      collectives: {AllGather: 1}
      numerics: true
  refused:
    layers: {y: {strategy: [[1, 1], [1, 4]]}}
    expect: {error: shape value 2 at dim index 1 cannot be divisible by strategy value 4}
