description: In BitwiseOr, a column that is broadcast across the matrix is split like the rows.
tags: [broadcast]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [4, 8], dtype: int32, init: {randint: [1, 99]}}
  w: {shape: [4, 1], dtype: int32, init: {randint: [1, 99]}}
layers:
  y: {op: BitwiseOr, args: [x, w], strategy: [[2, 2], [2, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2], [2, 1]]}
      collectives: {AllGather: 2}
      numerics: true
  # No backward case: integers have no gradient.
  # The operands split a shared axis differently. MindSpore says no more than this.
  refused:
    layers: {y: {strategy: [[2, 2], [1, 1]]}}
    expect: {error: 'BitwiseOrInfo\d+ : Invalid strategy'}
