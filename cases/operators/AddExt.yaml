description: In AddExt, a column that is broadcast across the matrix is split like the rows.
tags: [broadcast]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [4, 8]
params:
  w: [4, 1]
layers:
  y: {op: AddExt, args: [x, w, 2], strategy: [[2, 2], [2, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2], [2, 1]]}
      slices: {w: [2, 1]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    grad: all
    layers: {loss: {op: Sin, args: [y], strategy: [[2, 2]]}}
    expect:
      collectives:
        - {op: AllReduce, layer: w, direction: backward, ranks: [0, 1], count: 1}
        - {count: 1}
      numerics: true
  # The operands split a shared axis differently. MindSpore says no more than this.
  refused:
    layers: {y: {strategy: [[2, 2], [1, 1]]}}
    expect: {error: 'AddExtInfo\d+ : Invalid strategy'}
