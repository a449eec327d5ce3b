description: BatchMatMulExt splits the batch for free, and the contracted axis for an AllReduce.
tags: [matmul]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 4, 8]
params:
  w: [2, 8, 6]
layers:
  y: {op: BatchMatMulExt, args: [x, w], strategy: [[2, 1, 2], [2, 2, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 1, 2], [2, 2, 1]]}
      slices: {w: [1, 4, 6]}
      collectives:
        - {op: AllReduce, ranks: [0, 1], count: 1}
        - {op: AllGather, ranks: [0, 2], count: 1}
        - {count: 2}
      numerics: true
  backward:
    step: grad
    grad: all
    layers: {loss: {op: Sin, args: [y], strategy: [[2, 1, 1]]}}
    expect:
      collectives:
        - {op: AllReduce, layer: y, direction: forward, ranks: [0, 1], count: 1}
        - {op: AllReduce, layer: y, direction: backward, ranks: [0, 1], count: 1}
        - {count: 2}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 1, 2], [1, 2, 1]]}}
    expect: {error: batch dimensions are not equal}
