description: FlashAttentionScore splits batch and heads with no exchange.
tags: [attention]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  q: {shape: [2, 2, 4, 8], dtype: float16}
  k: {shape: [2, 2, 4, 8], dtype: float16}
  v: {shape: [2, 2, 4, 8], dtype: float16}
layers:
  y:
    op: FlashAttentionScore
    attrs: {head_num: 2, input_layout: BNSD, scale_value: 0.35}
    args: [q, k, v]
    strategy: [[2, 2, 1, 1], [2, 2, 1, 1], [2, 2, 1, 1]]
outputs: [y.3]
cases:
  forward:
    expect:
      strategies: {y: [[2, 2, 1, 1], [2, 2, 1, 1], [2, 2, 1, 1]]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    layers: {loss: {op: Sin, args: [y.3], strategy: [[2, 2, 1, 1]]}}
    outputs: [loss]
    expect:
      collectives: {}
      numerics: true
  # A head's own features can't be split.
  refused:
    layers: {y: {strategy: [[1, 1, 1, 2], [1, 1, 1, 2], [1, 1, 1, 2]]}}
    expect: {error: The input strategy must be}
