description: >-
  OneHot splits the indices and the classes, and each rank shifts indices into its own range.
tags: [lookup]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  ids: {shape: [4], dtype: int32, init: [0, 7, 3, 4]}
consts:
  hot: {shape: [], init: 1}
  cold: {shape: [], init: 0}
layers:
  y: {op: OneHot, args: [ids, 8, hot, cold], strategy: [[2, 2], [], []]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2], [], []]}
      collectives: {AllGather: 2}
      numerics: true
  # No backward case: integers have no gradient.
  refused:
    layers: {y: {strategy: [[8, 1], [], []]}}
    expect: {error: divisible}
