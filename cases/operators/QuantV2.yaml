description: QuantV2 splits scale and offset like the columns.
tags: [quantization]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [4, 8], dtype: float16}
params:
  scale: {shape: [8], dtype: float16}
  offset: {shape: [8], dtype: float16}
layers:
  y: {op: QuantV2, args: [x, scale, offset], strategy: [[2, 2], [2], [2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2], [2], [2]]}
      slices: {scale: [4], offset: [4]}
      collectives: {AllGather: 2}
      # No numerics: MindSpore has no CPU kernel for QuantV2.
  # No backward case: it serves inference only.
  # The operands split a shared axis differently. MindSpore says no more than this.
  refused:
    layers: {y: {strategy: [[2, 2], [1], [1]]}}
    expect: {error: 'QuantV2Info\d+ : Invalid strategy'}
