description: When ReduceMin splits the reduced axis, an AllReduce joins the partial minima.
tags: [reduction]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [4, 6]
layers:
  y: {op: ReduceMin, args: [x, 1], strategy: [[2, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2]]}
      collectives:
        - {op: AllReduce, ranks: [0, 1], count: 1}
        - {op: AllGather, ranks: [0, 2], count: 1}
        - {count: 2}
      numerics: true
  backward:
    step: grad
    layers: {loss: {op: Sin, args: [y], strategy: [[2]]}}
    expect:
      collectives:
        - {op: AllReduce, direction: forward, ranks: [0, 1], count: 1}
        - {op: AllReduce, direction: backward, ranks: [0, 1], count: 1}
        - {count: 2}
      numerics: true
  refused:
    layers: {y: {strategy: [[1, 4]]}}
    expect: {error: shape value 6 at dim index 1 cannot be divisible by strategy value 4}
