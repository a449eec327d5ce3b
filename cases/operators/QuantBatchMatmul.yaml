description: When QuantBatchMatmul splits the columns of its weight, their scales are split too.
tags: [quantization]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [4, 8], dtype: int8}
params:
  w: {shape: [8, 16], dtype: int8}
  scale: [16]
layers:
  y: {op: QuantBatchMatmul, args: [x, w, scale], strategy: [[2, 1], [1, 2], [2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 1], [1, 2], [2]]}
      slices: {w: [8, 8], scale: [8]}
      collectives: {AllGather: 2}
      # No numerics: MindSpore has no CPU kernel for QuantBatchMatmul.
  # No backward case: it serves inference only.
  refused:
    layers: {y: {strategy: [[2, 2], [1, 2], [2]]}}
    expect: {error: Invalid strategy}
