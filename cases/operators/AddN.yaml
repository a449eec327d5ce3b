description: AddN pairs elements, so its operands are split alike.
tags: [elementwise]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  a: [4, 8]
  b: [4, 8]
  c: [4, 8]
layers:
  y: {op: AddN, args: [[a, b, c]], strategy: [[2, 2], [2, 2], [2, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2], [2, 2], [2, 2]]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    layers: {loss: {op: Sin, args: [y], strategy: [[2, 2]]}}
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 2], [2, 2], [4, 1]]}}
    expect: {error: strategy for each input must be equal}
