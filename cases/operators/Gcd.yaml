description: In Gcd, a row that is broadcast down the matrix is split like the columns.
tags: [broadcast]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [4, 8], dtype: int32, init: {randint: [1, 99]}}
  w: {shape: [8], dtype: int32, init: {randint: [1, 99]}}
layers:
  y: {op: Gcd, args: [x, w], strategy: [[2, 2], [2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2], [2]]}
      collectives: {AllGather: 2}
      numerics: true
  # No backward case: integers have no gradient.
  # The operands split a shared axis differently. MindSpore says no more than this.
  refused:
    layers: {y: {strategy: [[2, 2], [1]]}}
    expect: {error: 'GcdInfo\d+ : Invalid strategy'}
