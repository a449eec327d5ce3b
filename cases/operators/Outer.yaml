description: Outer splits each vector on its own, and a rank gets one block of the product.
tags: [matmul]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [4]
params:
  w: [8]
layers:
  y: {op: Outer, args: [x, w], strategy: [[2], [2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2], [2]]}
      slices: {w: [4]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    grad: all
    expect:
      collectives:
        - {op: AllReduce, layer: w, direction: backward, ranks: [0, 2], count: 1}
        - {count: 1}
      # No numerics: as above.
  refused:
    layers: {y: {strategy: [[8], [1]]}}
    expect: {error: shape value 4 at dim index 0 cannot be divisible by strategy value 8}
