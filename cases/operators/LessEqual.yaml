description: In LessEqual, a row that is broadcast down the matrix is split like the columns.
tags: [comparison]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [4, 8], dtype: int32, init: {randint: [0, 4]}}
  w: {shape: [8], dtype: int32, init: {randint: [0, 4]}}
layers:
  y: {op: LessEqual, args: [x, w], strategy: [[2, 2], [2]]}
cases:
  forward:
    xfail: {reason: AllGather does not take bool yet, mindspore: "<2.9"}
    expect:
      strategies: {y: [[2, 2], [2]]}
      collectives: {AllGather: 2}
      numerics: true
  # No backward case: a truth value has no gradient.
  # The operands split a shared axis differently. MindSpore says no more than this.
  refused:
    layers: {y: {strategy: [[2, 2], [1]]}}
    expect: {error: 'LessEqualInfo\d+ : Invalid strategy'}
