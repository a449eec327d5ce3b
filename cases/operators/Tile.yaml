description: Tile's strategy splits the copies of a repeated axis, and the data of any other.
tags: [shape]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [4, 12]
params:
  w: [4, 3]
layers:
  y: {op: Tile, args: [w, [1, 4]], strategy: [[2, 2]]}
  out: {op: Mul, args: [y, x], strategy: [[2, 2], [2, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2]]}
      slices: {w: [2, 3]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    grad: all
    expect:
      collectives:
        - {op: AllReduce, layer: w, direction: backward, ranks: [0, 1], count: 1}
        - {count: 1}
      numerics: true
  refused:
    layers: {y: {strategy: [[1, 8]]}}
    expect: {error: shape value 4 at dim index 1 cannot be divisible by strategy value 8}
