description: ApproximateEqual pairs elements, so its operands are split alike.
tags: [comparison]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  a: [4, 8]
  b: [4, 8]
layers:
  y: {op: ApproximateEqual, attrs: {tolerance: 1.0}, args: [a, b], strategy: [[2, 2], [2, 2]]}
cases:
  forward:
    xfail: {reason: AllGather does not take bool yet, mindspore: "<2.9"}
    expect:
      strategies: {y: [[2, 2], [2, 2]]}
      collectives: {AllGather: 2}
      numerics: true
  # No backward case: a truth value has no gradient.
  # The operands split a shared axis differently. MindSpore says no more than this.
  refused:
    layers: {y: {strategy: [[2, 2], [4, 1]]}}
    expect: {error: 'ApproximateEqualInfo\d+ : Invalid strategy'}
