description: >-
  RemainderScalarTensor is elementwise, so the first and last of three axes split with no exchange.
tags: [elementwise]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [2, 3, 4], init: {uniform: [1, 4]}}
layers:
  y: {op: RemainderScalarTensor, args: [7.5, x], strategy: [[2, 1, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 1, 2]]}
      collectives: {AllGather: 2}
      numerics: true
  # No backward case: MindSpore gives it a gradient of zero.
  refused:
    layers: {y: {strategy: [[1, 3, 1]]}}
    expect: {error: 'must be the power of 2, but get 3'}
