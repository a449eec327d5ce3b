description: >-
  In AddcmulExt, a row and a column are broadcast, and split like the axes that they have.
tags: [broadcast]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [4, 8]
  column: [4, 1]
params:
  row: [8]
layers:
  y: {op: AddcmulExt, args: [x, row, column, 2], strategy: [[2, 2], [2], [2, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2], [2], [2, 1]]}
      slices: {row: [4]}
      collectives: {AllGather: 2}
      # No numerics: MindSpore has no CPU kernel for AddcmulExt.
  backward:
    step: grad
    grad: all
    expect:
      collectives:
        - {op: AllReduce, layer: row, direction: backward, ranks: [0, 2], count: 1}
        - {count: 1}
      # No numerics: as above.
  # The operands split the columns differently.
  refused:
    layers: {y: {strategy: [[2, 2], [1], [2, 1]]}}
    expect: {error: Invalid strategy. inputs_shape}
