description: >-
  EmbeddingLookup splits the rows of its table, and each rank looks up its own at an offset.
tags: [lookup]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  ids: {shape: [4, 2], dtype: int32, init: [[0, 7], [3, 4], [5, 5], [6, 1]]}
params:
  table: [8, 8]
layers:
  y:
    op: EmbeddingLookup
    prim_attrs: {primitive_target: CPU}
    args: [table, ids, 0]
    strategy: [[4, 1], [1, 1]]
cases:
  forward:
    expect:
      strategies: {y: [[4, 1], [1, 1]]}
      slices: {table: [2, 8]}
      collectives:
        - {op: ReduceScatter, ranks: [0, 1, 2, 3], count: 1}
        - {op: AllGather, ranks: [0, 1, 2, 3], count: 1}
        - {count: 2}
      numerics: true
  # No backward case: its gradient is sparse and is summed on the host.
  refused:
    layers: {y: {strategy: [[1, 1], [1, 4]]}}
    expect: {error: shape value 2 at dim index 1 cannot be divisible by strategy value 4}
