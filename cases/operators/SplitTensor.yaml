description: >-
  SplitTensor splits every axis but the one that it cuts, and each piece keeps that split.
tags: [shape]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [4, 6]
layers:
  y: {op: SplitTensor, args: [x, 3, 1], strategy: [[4, 1]]}
outputs: [y.0, y.1]
cases:
  forward:
    expect:
      strategies: {y: [[4, 1]]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    layers: {loss: {op: Sin, args: [y.1], strategy: [[4, 1]]}}
    outputs: [loss]
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 2]]}}
    expect: {error: axis can not be split}
