description: KVCacheScatterUpdate splits cache and update by heads.
tags: [attention]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  position: {shape: [2], dtype: int64, init: [1, 5]}
  update: {shape: [2, 4, 1, 8], dtype: float16}
params:
  cache: {shape: [2, 4, 8, 8], dtype: float16}
layers:
  y:
    op: KVCacheScatterUpdate
    args: [cache, position, update, -2, {text: update}]
    strategy: [[1, 4, 1, 1], [1], [1, 4, 1, 1]]
cases:
  forward:
    expect:
      strategies: {y: [[1, 4, 1, 1], [1], [1, 4, 1, 1]]}
      slices: {cache: [2, 1, 8, 8]}
      collectives: {AllGather: 1}
      # No numerics: MindSpore has no CPU kernel for KVCacheScatterUpdate.
  # No backward case: it serves inference only.
  refused:
    layers: {y: {strategy: [[2, 1, 1, 1], [2], [2, 1, 1, 1]]}}
    expect: {error: indices can't be shard}
