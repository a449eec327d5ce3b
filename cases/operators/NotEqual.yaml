description: >-
  In NotEqual, a matrix that is broadcast over the batch is split like the axes that it shares.
tags: [comparison]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [2, 4, 4], dtype: int32, init: {randint: [0, 3]}}
  w: {shape: [4, 4], dtype: int32, init: {randint: [0, 3]}}
layers:
  y: {op: NotEqual, args: [x, w], strategy: [[2, 1, 2], [1, 2]]}
cases:
  forward:
    xfail: {reason: AllGather does not take bool yet, mindspore: "<2.9"}
    expect:
      strategies: {y: [[2, 1, 2], [1, 2]]}
      collectives: {AllGather: 2}
      numerics: true
  # No backward case: a truth value has no gradient.
  # The operands split a shared axis differently. MindSpore says no more than this.
  refused:
    layers: {y: {strategy: [[2, 1, 2], [2, 1]]}}
    expect: {error: 'NotEqualInfo\d+ : Invalid strategy'}
