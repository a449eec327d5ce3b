description: >-
  Reshape takes no strategy, and keeps a split that survives the new shape with no exchange.
tags: [shape]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [4, 6]
layers:
  act: {op: Tanh, args: [x], strategy: [[4, 1]]}
  y: {op: Reshape, args: [act, [8, 3]]}
  out: {op: Sin, args: [y], strategy: [[4, 1]]}
cases:
  forward:
    expect:
      collectives:
        - {op: AllGather, layer: out, ranks: [0, 1, 2, 3], count: 1}
        - {count: 1}
      numerics: true
  backward:
    step: grad
    expect:
      collectives: {}
      numerics: true
