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
      # No numerics: MindSpore has no CPU kernel for SparseGatherV2.
  # The gradient is sparse, so its indices and its values are gathered instead of summed.
  backward:
    step: grad
    grad: all
    expect:
      collectives:
        - {op: AllGather, layer: table, direction: backward, ranks: [0, 2], count: 2}
        - {count: 2}
      # No numerics: as above.
  refused:
    layers: {y: {strategy: [[1, 1], [1, 4]]}}
    expect: {error: shape value 2 at dim index 1 cannot be divisible by strategy value 4}
