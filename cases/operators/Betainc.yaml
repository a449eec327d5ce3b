description: Betainc pairs elements, so its operands are split alike.
tags: [elementwise]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  a: {shape: [4, 8], init: {uniform: [1, 3]}}
  b: {shape: [4, 8], init: {uniform: [1, 3]}}
  x: {shape: [4, 8], init: {uniform: [0.1, 0.9]}}
layers:
  y: {op: Betainc, args: [a, b, x], strategy: [[2, 2], [2, 2], [2, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2], [2, 2], [2, 2]]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 2], [2, 2], [4, 1]]}}
    expect: {error: all three strategies are equal}
