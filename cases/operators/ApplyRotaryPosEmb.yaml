description: ApplyRotaryPosEmb splits query and key by batch and heads, and never its angles.
tags: [attention]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  q: {shape: [2, 1, 32], dtype: float16}
  k: {shape: [2, 1, 32], dtype: float16}
  cos: {shape: [8, 16], dtype: float16}
  sin: {shape: [8, 16], dtype: float16}
  positions: {shape: [2], dtype: int32, init: [1, 5]}
layers:
  y:
    op: ApplyRotaryPosEmb
    args: [q, k, cos, sin, positions]
    strategy: [[2, 1, 2], [2, 1, 2], [1, 1], [1, 1], [2]]
outputs: [y.0, y.1]
cases:
  forward:
    expect:
      strategies: {y: [[2, 1, 2], [2, 1, 2], [1, 1], [1, 1], [2]]}
      collectives: {AllGather: 4}
      # No numerics: MindSpore has no CPU kernel for ApplyRotaryPosEmb.
  # No backward case: it serves inference only.
  refused:
    layers: {y: {strategy: [[2, 1, 2], [2, 1, 2], [2, 1], [2, 1], [2]]}}
    expect: {error: cos and sin can't be shard}
