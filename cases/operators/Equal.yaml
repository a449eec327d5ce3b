description: In Equal, a column that is broadcast across the matrix is split like the rows.
tags: [comparison]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [4, 8], dtype: int32, init: {randint: [0, 3]}}
  w: {shape: [4, 1], dtype: int32, init: {randint: [0, 3]}}
layers:
  y: {op: Equal, args: [x, w], strategy: [[2, 2], [2, 1]]}
cases:
  forward:
    xfail: {reason: AllGather does not take bool yet, mindspore: "<2.9"}
    expect:
      strategies: {y: [[2, 2], [2, 1]]}
      collectives: {AllGather: 2}
      numerics: true
  # No backward case: a truth value has no gradient.
  # The operands split a shared axis differently. MindSpore says no more than this.
  refused:
    layers: {y: {strategy: [[2, 2], [1, 1]]}}
    expect: {error: 'EqualInfo\d+ : Invalid strategy'}
