description: >-
  In Lerp, the end point and the weight are broadcast, and split like the axes that they have.
tags: [broadcast]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [4, 8]
  weight: {shape: [4, 1], init: {uniform: [0, 1]}}
params:
  end: [8]
layers:
  y: {op: Lerp, args: [x, end, weight], strategy: [[2, 2], [2], [2, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2], [2], [2, 1]]}
      slices: {end: [4]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    grad: all
    expect:
      collectives:
        - {op: AllReduce, layer: end, direction: backward, ranks: [0, 2], count: 1}
        - {count: 1}
      numerics: true
  # The operands split a shared axis differently. MindSpore says no more than this.
  refused:
    layers: {y: {strategy: [[2, 2], [2], [1, 1]]}}
    expect: {error: 'LerpInfo\d+ : Invalid strategy'}
