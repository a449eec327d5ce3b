description: When WeightQuantBatchMatmul splits the contracted axis, an AllReduce sums the products.
tags: [quantization]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [4, 8], dtype: float16}
params:
  w: {shape: [8, 16], dtype: int8}
  scale: {shape: [16], dtype: float16}
layers:
  y: {op: WeightQuantBatchMatmul, args: [x, w, scale], strategy: [[1, 2], [2, 2], [2]]}
cases:
  forward:
    expect:
      strategies: {y: [[1, 2], [2, 2], [2]]}
      slices: {w: [4, 8], scale: [8]}
      collectives:
        - {op: AllReduce, ranks: [0, 2], count: 1}
        - {op: AllGather, ranks: [0, 1], count: 1}
        - {count: 2}
      # No numerics: MindSpore has no CPU kernel for WeightQuantBatchMatmul.
  # No backward case: it serves inference only.
  refused:
    layers: {y: {strategy: [[2, 2], [1, 2], [2]]}}
    expect: {error: Invalid strategy}
