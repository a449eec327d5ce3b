description: GatherNd splits the indices, and every rank holds all of the data.
tags: [lookup]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  index: {shape: [2, 4, 2], dtype: int32, init: {randint: [0, 4]}}
params:
  table: [4, 4, 3]
layers:
  y: {op: GatherNd, args: [table, index], strategy: [[1, 1, 1], [2, 2, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[1, 1, 1], [2, 2, 1]]}
      slices: {table: [4, 4, 3]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    grad: all
    expect:
      collectives:
        - {op: AllReduce, layer: table, direction: backward, ranks: [0, 1, 2, 3], count: 1}
        - {count: 1}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 1, 1], [1, 1, 1]]}}
    expect: {error: The input can not be split}
