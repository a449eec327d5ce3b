description: ScatterNdSub splits the axes that its indices do not address with no exchange.
tags: [scatter]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  index: {shape: [4, 1], dtype: int32, init: [[6], [0], [3], [5]]}
  updates: [4, 4]
params:
  w: [8, 4]
layers:
  y: {op: ScatterNdSub, args: [w, index, updates], strategy: [[1, 4], [1, 1], [1, 4]]}
cases:
  # A split of the rows compiles to wrong numbers: known-bugs/scatter-nd-row-split.yaml.
  forward:
    expect:
      strategies: {y: [[1, 4], [1, 1], [1, 4]]}
      slices: {w: [8, 1]}
      collectives: {AllGather: 1}
      numerics: true
  # No backward case: it updates a parameter in place.
  refused:
    layers: {y: {strategy: [[1, 4], [2, 1], [2, 4]]}}
    expect: {error: indices can not be split}
