description: Quant is elementwise, so rows and columns split with no exchange.
tags: [quantization]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [4, 6]
layers:
  y: {op: Quant, attrs: {scale: 8.0, offset: 0.0}, args: [x], strategy: [[2, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2]]}
      collectives: {AllGather: 2}
      # No numerics: MindSpore has no CPU kernel for Quant.
  # No backward case: it serves inference only.
  refused:
    layers: {y: {strategy: [[1, 4]]}}
    expect: {error: shape value 6 at dim index 1 cannot be divisible by strategy value 4}
