description: >-
  In BitwiseXor, a matrix that is broadcast over the batch is split like the axes that it shares.
tags: [broadcast]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [2, 4, 4], dtype: int32, init: {randint: [1, 99]}}
  w: {shape: [4, 4], dtype: int32, init: {randint: [1, 99]}}
layers:
  y: {op: BitwiseXor, args: [x, w], strategy: [[2, 1, 2], [1, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 1, 2], [1, 2]]}
      collectives: {AllGather: 2}
      numerics: true
  # No backward case: integers have no gradient.
  # The operands split a shared axis differently. MindSpore says no more than this.
  refused:
    layers: {y: {strategy: [[2, 1, 2], [2, 1]]}}
    expect: {error: 'BitwiseXorInfo\d+ : Invalid strategy'}
