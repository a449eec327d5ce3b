description: IndexAddExt splits every axis but the one that its index addresses.
tags: [scatter]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 6, 4]
  index: {shape: [2], dtype: int32, init: [5, 0]}
  source: [2, 2, 4]
layers:
  y: {op: IndexAddExt, args: [x, 1, index, source], strategy: [[2, 1, 2], [1], [2, 1, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 1, 2], [1], [2, 1, 2]]}
      collectives: {AllGather: 2}
      # No numerics: MindSpore has no CPU kernel for IndexAddExt.
  backward:
    step: grad
    expect:
      collectives: {}
      # No numerics: as above.
  refused:
    layers: {y: {strategy: [[2, 2, 1], [1], [2, 2, 1]]}}
    expect: {error: split}
