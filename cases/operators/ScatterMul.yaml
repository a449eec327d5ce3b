description: >-
  ScatterMul splits the rows of a parameter, and each rank masks the updates to other rows.
tags: [scatter]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  ids: {shape: [4], dtype: int32, init: [6, 0, 3, 5]}
  updates: {shape: [4, 4], init: {uniform: [0.5, 2]}}
params:
  w: [8, 4]
layers:
  y: {op: ScatterMul, args: [w, ids, updates], strategy: [[2, 2], [1], [1, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2], [1], [1, 2]]}
      slices: {w: [4, 2]}
      collectives: {AllGather: 2}
      numerics: true
  # No backward case: it updates a parameter in place.
  refused:
    layers: {y: {strategy: [[2, 2], [2], [2, 2]]}}
    expect: {error: indices can not be split}
