description: AntiQuant splits scale and offset like the columns.
tags: [quantization]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [4, 8], dtype: int8}
params:
  scale: [8]
  offset: [8]
layers:
  y: {op: AntiQuant, args: [x, scale, offset], strategy: [[2, 2], [2], [2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2], [2], [2]]}
      slices: {scale: [4], offset: [4]}
      collectives: {AllGather: 2}
      # No numerics: MindSpore has no CPU kernel for AntiQuant.
  # No backward case: it serves inference only.
  # The operands split a shared axis differently. MindSpore says no more than this.
  refused:
    layers: {y: {strategy: [[2, 2], [1], [1]]}}
    expect: {error: 'AntiQuantInfo\d+ : Invalid strategy'}
