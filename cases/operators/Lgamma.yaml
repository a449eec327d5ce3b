description: Lgamma is elementwise, so rows and columns split with no exchange.
tags: [elementwise]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [4, 6], init: {uniform: [0.5, 4]}}
layers:
  y: {op: Lgamma, args: [x], strategy: [[2, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2]]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[1, 4]]}}
    expect: {error: shape value 6 at dim index 1 cannot be divisible by strategy value 4}
