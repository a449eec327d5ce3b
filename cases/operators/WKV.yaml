description: WKV splits batch and features, and never the sequence that it runs along.
tags: [attention]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  k: [2, 4, 8]
  v: [2, 4, 8]
  a: [2, 8]
  b: [2, 8]
  p: [2, 8]
params:
  decay: [8]
  first: [8]
layers:
  y:
    op: WKV
    args: [decay, first, k, v, a, b, p]
    strategy: [[2], [2], [2, 1, 2], [2, 1, 2], [2, 2], [2, 2], [2, 2]]
outputs: [y.0]
cases:
  forward:
    expect:
      strategies: {y: [[2], [2], [2, 1, 2], [2, 1, 2], [2, 2], [2, 2], [2, 2]]}
      slices: {decay: [4], first: [4]}
      collectives: {AllGather: 2}
      # No numerics: MindSpore has no CPU kernel for WKV.
  refused:
    layers: {y: {strategy: [[1], [1], [2, 2, 1], [2, 2, 1], [2, 1], [2, 1], [2, 1]]}}
    expect: {error: sequence length can't be shard}
