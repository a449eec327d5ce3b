description: FFNExt splits its hidden width, and an AllReduce sums the partial outputs.
tags: [experts]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [4, 8], dtype: float16}
params:
  up: {shape: [8, 16], dtype: float16}
  down: {shape: [16, 8], dtype: float16}
layers:
  y: {op: FFNExt, args: [x, up, down], strategy: [[1, 1], [1, 4], [4, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[1, 1], [1, 4], [4, 1]]}
      slices: {up: [8, 4], down: [4, 8]}
      collectives:
        - {op: AllReduce, ranks: [0, 1, 2, 3], count: 1}
        - {count: 1}
      # No numerics: MindSpore has no CPU kernel for FFNExt.
  # No backward case: it serves inference only.
  refused:
    layers: {y: {strategy: [[2, 1], [1, 2], [2, 1]]}}
    expect: {error: all dimension of x's strategy must be 1}
