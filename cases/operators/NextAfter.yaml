description: NextAfter pairs elements, so its operands are split alike.
tags: [elementwise]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  a: [4, 8]
  b: [4, 8]
layers:
  y: {op: NextAfter, args: [a, b], strategy: [[2, 2], [2, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2], [2, 2]]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    expect:
      collectives: {}
      numerics: true
  # The operands split a shared axis differently. MindSpore says no more than this.
  refused:
    layers: {y: {strategy: [[2, 2], [4, 1]]}}
    expect: {error: 'NextAfterInfo\d+ : Invalid strategy'}
