description: ReshapeAndCache splits by heads, so each rank writes to its own part of the caches.
tags: [attention]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  k: {shape: [2, 1, 64], dtype: float16}
  v: {shape: [2, 1, 64], dtype: float16}
  slots: {shape: [2], dtype: int32, init: [3, 17]}
params:
  keys: {shape: [4, 16, 4, 16], dtype: float16}
  values: {shape: [4, 16, 4, 16], dtype: float16}
layers:
  y:
    op: ReshapeAndCache
    args: [k, v, keys, values, slots]
    strategy: [[1, 1, 4], [1, 1, 4], [1, 1, 4, 1], [1, 1, 4, 1], [1]]
cases:
  forward:
    expect:
      strategies: {y: [[1, 1, 4], [1, 1, 4], [1, 1, 4, 1], [1, 1, 4, 1], [1]]}
      slices: {keys: [4, 16, 1, 16], values: [4, 16, 1, 16]}
      collectives: {AllGather: 1}
      # No numerics: MindSpore has no CPU kernel for ReshapeAndCache.
  # No backward case: it serves inference only.
  refused:
    layers: {y: {strategy: [[1, 1, 4], [1, 1, 4], [1, 1, 4, 1], [1, 1, 4, 1], [2]]}}
    expect: {error: slot_mapping can't be shard}
