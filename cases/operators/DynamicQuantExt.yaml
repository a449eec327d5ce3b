description: DynamicQuantExt splits the rows, each of which gets its own scale.
tags: [quantization]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [4, 8], dtype: float16}
layers:
  y: {op: DynamicQuantExt, args: [x], strategy: [[4, 1]]}
outputs: [y.0, y.1]
cases:
  forward:
    expect:
      strategies: {y: [[4, 1]]}
      collectives: {AllGather: 2}
      # No numerics: MindSpore has no CPU kernel for DynamicQuantExt.
  # No backward case: it serves inference only.
  refused:
    layers: {y: {strategy: [[8, 1]]}}
    expect: {error: shape value 4 at dim index 0 cannot be divisible by strategy value 8}
