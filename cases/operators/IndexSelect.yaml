description: IndexSelect splits the index and the axes that it does not select from.
tags: [lookup]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  ids: {shape: [4], dtype: int32, init: [5, 0, 2, 5]}
params:
  table: [6, 16]
layers:
  y: {op: IndexSelect, args: [table, 0, ids], strategy: [[1, 2], [2]]}
cases:
  forward:
    expect:
      strategies: {y: [[1, 2], [2]]}
      slices: {table: [6, 8]}
      collectives: {AllGather: 2}
      # No numerics: MindSpore has no CPU kernel for IndexSelect.
  backward:
    step: grad
    grad: all
    expect:
      collectives:
        - {op: AllReduce, layer: table, direction: backward, count: 1}
        - {count: 1}
      # No numerics: as above.
  refused:
    layers: {y: {strategy: [[4, 1], [1]]}}
    expect: {error: shape value 6 at dim index 0 cannot be divisible by strategy value 4}
