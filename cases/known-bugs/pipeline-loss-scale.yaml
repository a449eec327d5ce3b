description: >-
  A pipeline of two stages with loss scaling. MindSpore refuses it, although it compiles the same step
  once the net is inside a _VirtualDatasetCell, which is what `repeat_dim_direct` adds.
tags: [wrongly-refused]
parallel: {parallel_mode: semi_auto_parallel, device_num: 2, pipeline_stages: 2}
inputs:
  x: [4, 8]
params:
  w: [8, 8]
  v: [8, 8]
layers:
  first: {op: MatMul, args: [x, w], stage: 0}
  second: {op: MatMul, args: [first, v], stage: 1}
  loss: {op: ReduceMean, args: [second]}
step: train
loss_scale: 1024
expect:
  ranks:
    0: {slices: {w: [8, 8], v: null}}
    1: {slices: {w: null, v: [8, 8]}}
cases:
  bug:
    xfail: MindSpore finds a value that flows from stage 1 back to stage 0.
  wrapped:
    repeat_dim_direct: left
