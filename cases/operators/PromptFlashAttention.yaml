description: PromptFlashAttention splits batch and heads with no exchange.
tags: [attention]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  q: {shape: [2, 2, 16, 16], dtype: float16}
  k: {shape: [2, 2, 16, 16], dtype: float16}
  v: {shape: [2, 2, 16, 16], dtype: float16}
layers:
  y:
    op: PromptFlashAttention
    attrs: {num_heads: 2, num_key_value_heads: 2, input_layout: BNSD}
    args: [q, k, v]
    strategy: [[2, 2, 1, 1], [2, 2, 1, 1], [2, 2, 1, 1]]
cases:
  forward:
    expect:
      strategies: {y: [[2, 2, 1, 1], [2, 2, 1, 1], [2, 2, 1, 1]]}
      collectives: {AllGather: 2}
      # No numerics: MindSpore has no CPU kernel for PromptFlashAttention.
  # No backward case: it serves inference only.
  refused:
    layers: {y: {strategy: [[2, 2, 1, 1], [2, 2, 1, 1], [2, 1, 1, 1]]}}
    expect: {error: '''key'' and ''value'' must be same'}
