description: PagedAttention splits the batch, and splits its caches by heads.
tags: [attention]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  q: {shape: [2, 1, 32], dtype: float16}
  blocks: {shape: [2, 2], dtype: int32, init: {randint: [0, 4]}}
  lengths: {shape: [2], dtype: int32, init: {randint: [1, 16]}}
params:
  keys: {shape: [4, 16, 2, 16], dtype: float16}
  values: {shape: [4, 16, 2, 16], dtype: float16}
layers:
  y:
    op: PagedAttention
    attrs: {head_num: 2, scale_value: 0.25, kv_head_num: 2}
    args: [q, keys, values, blocks, lengths]
    strategy: [[2, 1, 2], [1, 1, 2, 1], [1, 1, 2, 1], [2, 1], [2]]
cases:
  forward:
    expect:
      strategies: {y: [[2, 1, 2], [1, 1, 2, 1], [1, 1, 2, 1], [2, 1], [2]]}
      slices: {keys: [4, 16, 1, 16], values: [4, 16, 1, 16]}
      collectives: {AllGather: 2}
      # No numerics: MindSpore has no CPU kernel for PagedAttention.
  # No backward case: it serves inference only.
  refused:
    layers: {y: {strategy: [[1, 1, 1], [1, 1, 1, 2], [1, 1, 1, 2], [1, 1], [1]]}}
    expect: {error: head_dim can't be shard}
