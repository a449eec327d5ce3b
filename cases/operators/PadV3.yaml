description: PadV3 splits every axis but the padded ones.
tags: [shape]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 4, 6]
consts:
  paddings: {shape: [2], dtype: int64, init: [1, 2]}
  value: {shape: [], init: 0.5}
layers:
  y: {op: PadV3, args: [x, paddings, value], strategy: [[2, 2, 1], [1], []]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2, 1], [1], []]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    layers: {loss: {op: Sin, args: [y], strategy: [[2, 2, 1]]}}
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 1, 2], [1], []]}}
    expect: {error: padding dimension of input can not be split}
