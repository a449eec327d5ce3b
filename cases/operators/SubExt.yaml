description: >-
  In SubExt, a matrix that is broadcast over the batch is split like the axes that it shares.
tags: [broadcast]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 4, 4]
params:
  w: [4, 4]
layers:
  y: {op: SubExt, args: [x, w, 2], strategy: [[2, 1, 2], [1, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 1, 2], [1, 2]]}
      slices: {w: [4, 2]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    grad: all
    layers: {loss: {op: Sin, args: [y], strategy: [[2, 1, 2]]}}
    expect:
      collectives:
        - {op: AllReduce, layer: w, direction: backward, ranks: [0, 2], count: 1}
        - {count: 1}
      numerics: true
  # The operands split a shared axis differently. MindSpore says no more than this.
  refused:
    layers: {y: {strategy: [[2, 1, 2], [2, 1]]}}
    expect: {error: 'SubExtInfo\d+ : Invalid strategy'}
