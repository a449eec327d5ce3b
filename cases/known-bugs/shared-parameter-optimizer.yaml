description: >-
  Both stages use `w`, and the parallel optimizer splits it. MindSpore 2.7 compiles that to the right
  numbers. Later releases refuse it, since AddN gets a scalar together with a tensor of the slice's
  shape.
tags: [wrongly-refused]
parallel:
  parallel_mode: semi_auto_parallel
  device_num: 4
  pipeline_stages: 2
  enable_parallel_optimizer: true
  parallel_optimizer_config: {parallel_optimizer_threshold: 0}
inputs:
  x: [8, 8]
params:
  w: {shape: [8, 8]}
  v: [8, 8]
layers:
  first: {op: MatMul, args: [x, w], strategy: [[2, 1], [1, 1]], stage: 0}
  middle: {op: MatMul, args: [first, v], strategy: [[2, 1], [1, 1]], stage: 1}
  last: {op: MatMul, args: [middle, w], strategy: [[2, 1], [1, 1]], stage: 1}
  square: {op: Square, args: [last]}
  loss: {op: ReduceMean, args: [square]}
step: train
expect: {numerics: true}
cases:
  bug:
    xfail: {reason: AddN gets operands of different shapes., mindspore: ">=2.8"}
  whole:
    params: {w: {parallel_optimizer: false}}
