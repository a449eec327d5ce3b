description: MatMulExt broadcasts a matrix over a split batch, and sums a split contraction.
tags: [matmul]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 4, 8]
params:
  w: [8, 6]
layers:
  y: {op: MatMulExt, args: [x, w], strategy: [[2, 1, 2], [2, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 1, 2], [2, 1]]}
      slices: {w: [4, 6]}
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
        - {op: AllReduce, layer: w, direction: backward, ranks: [0, 2], count: 1}
        - {count: 3}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 1, 2], [1, 2]]}}
    expect: {error: 'Invalid strategy|relevant dimensions'}
