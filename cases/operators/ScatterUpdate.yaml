description: ScatterUpdate splits the columns of a parameter and of its updates, and never the rows.
tags: [scatter]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  ids: {shape: [4], dtype: int32, init: [6, 0, 3, 5]}
  updates: [4, 4]
params:
  w: [8, 4]
layers:
  y: {op: ScatterUpdate, args: [w, ids, updates], strategy: [[1, 4], [1], [1, 4]]}
cases:
  forward:
    expect:
      strategies: {y: [[1, 4], [1], [1, 4]]}
      slices: {w: [8, 1]}
      collectives: {AllGather: 1}
      numerics: true
  # No backward case: it updates a parameter in place.
  refused:
    layers: {y: {strategy: [[2, 2], [1], [1, 2]]}}
    expect: {error: first dimension of input can not be split}
