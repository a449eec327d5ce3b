description: InplaceAdd splits every axis but the first, whose rows it addresses.
tags: [scatter]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [4, 4, 2]
  rows: [2, 4, 2]
layers:
  y: {op: InplaceAdd, attrs: {indices: [3, 0]}, args: [x, rows], strategy: [[1, 2, 2], [1, 2, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[1, 2, 2], [1, 2, 2]]}
      collectives: {AllGather: 2}
      numerics: true
  # No backward case: MindSpore gives it a gradient of zero.
  refused:
    layers: {y: {strategy: [[2, 2, 1], [2, 2, 1]]}}
    expect: {error: '1st dimension of x and input_v is not supported'}
