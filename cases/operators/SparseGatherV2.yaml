description: SparseGatherV2 splits the columns of its table and the ids with no exchange.
tags: [lookup]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  ids: {shape: [4, 2], dtype: int32, init: [[0, 7], [3, 4], [5, 5], [6, 1]]}
params:
  table: [8, 16]
layers:
  y: {op: SparseGatherV2, args: [table, ids, 0], strategy: [[1, 2], [2, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[1, 2], [2, 1]]}
      slices: {table: [8, 8]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    grad: all
    expect:
      collectives:
        - {op: AllReduce, layer: table, direction: backward, count: 1}
        - {count: 1}
      numerics: true
  refused:
    layers: {y: {strategy: [[1, 1], [1, 4]]}}
    expect: {error: shape value 2 at dim index 1 cannot be divisible by strategy value 4}
