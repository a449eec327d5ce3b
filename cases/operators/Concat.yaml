description: Concat splits every axis but the joined one, alike in all operands.
tags: [shape]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 4, 4]
params:
  w: [2, 2, 4]
layers:
  y: {op: Concat, attrs: {axis: 1}, args: [[x, w]], strategy: [[2, 1, 2], [2, 1, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 1, 2], [2, 1, 2]]}
      slices: {w: [1, 2, 2]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    grad: all
    layers: {loss: {op: Sin, args: [y], strategy: [[2, 1, 2]]}}
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 2, 1], [2, 2, 1]]}}
    expect: {error: The axis can not be split}
  refused-unlike:
    layers: {y: {strategy: [[2, 1, 2], [2, 1, 1]]}}
    expect: {error: strategy of each input tensor must be equal}
