# The programs whose final graphs mutate.py damages. Between them they have each kind of collective
# that the compiler inserts.
parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
inputs: {x: [4, 8]}
params: {w1: [8, 8], w2: [8, 4]}
layers:
  up: {op: MatMul, args: [x, w1], strategy: [[2, 1], [1, 1]]}
  act: {op: Tanh, args: [up], strategy: [[1, 2]]}
  down: {op: MatMul, args: [act, w2], strategy: [[1, 2], [2, 1]]}
  out: {op: Sin, args: [down], strategy: [[2, 1]]}
cases:
  forward: {}
  half:
    inputs: {x: {shape: [4, 8], dtype: bfloat16}}
    params: {w1: {shape: [8, 8], dtype: bfloat16}, w2: {shape: [8, 4], dtype: bfloat16}}
  grad: {step: grad, parallel: {enable_alltoall: true}}
  train: {step: train, optimizer: {name: Adam}}
  pipeline:
    step: train
    parallel: {pipeline_stages: 2}
    layers:
      up: {strategy: null, stage: 0}
      act: {strategy: null}
      down: {strategy: null, stage: 1}
      out: {strategy: null}
---
parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
step: grad
inputs: {x: [1, 2, 4, 4]}
params: {k: [2, 2, 3, 3]}
layers:
  conv:
    op: Conv2D
    args: [x, k]
    attrs: {out_channel: 2, kernel_size: 3, pad_mode: same}
    strategy: [[1, 1, 2, 1], [1, 1, 1, 1]]
  out: {op: Tanh, args: [conv], strategy: [[1, 1, 2, 1]]}
cases:
  halo: {}
