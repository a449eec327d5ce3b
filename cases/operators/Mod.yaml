description: >-
  In Mod, a matrix that is broadcast over the batch is split like the axes that it shares.
tags: [broadcast]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [2, 4, 4], init: {normal: 5}}
params:
  w: {shape: [4, 4], init: {uniform: [1, 2]}}
layers:
  y: {op: Mod, args: [x, w], strategy: [[2, 1, 2], [1, 2]]}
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
    expect:
      collectives:
        - {op: AllReduce, layer: w, direction: backward, ranks: [0, 2], count: 1}
        - {count: 1}
      numerics: true
  # The operands split a shared axis differently. MindSpore says no more than this.
  refused:
    layers: {y: {strategy: [[2, 1, 2], [2, 1]]}}
    expect: {error: 'ModInfo\d+ : Invalid strategy'}
