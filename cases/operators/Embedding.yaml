description: >-
  When Embedding splits the rows of its table, each rank looks up its own and the results are
  summed.
tags: [lookup]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  ids: {shape: [4, 2], dtype: int32, init: [[0, 7], [3, 4], [5, 5], [6, 1]]}
params:
  table: [8, 8]
layers:
  y: {op: Embedding, args: [ids, table], strategy: [[1, 1], [4, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[1, 1], [4, 1]]}
      slices: {table: [2, 8]}
      collectives:
        - {op: ReduceScatter, ranks: [0, 1, 2, 3], count: 1}
        - {op: AllGather, ranks: [0, 1, 2, 3], count: 1}
        - {count: 2}
      numerics: true
  backward:
    step: grad
    grad: all
    layers: {loss: {op: Sin, args: [y], strategy: [[4, 1, 1]]}}
    expect:
      collectives:
        - {op: ReduceScatter, direction: forward, ranks: [0, 1, 2, 3], count: 1}
        - {op: AllGather, direction: backward, ranks: [0, 1, 2, 3], count: 1}
        - {count: 2}
      numerics: true
  # The rows of the table and the ids can't both be split.
  refused:
    layers: {y: {strategy: [[2, 1], [2, 1]]}}
    expect: {error: param_strategy .* is not supported}
