description: >-
  The feed-forward half of a Llama block with tensor and sequence parallelism, written by hand. The
  tokens are gathered before the two projections, and reduced and scattered after them.
tags: [eager, llm]
matrix:
  dtype: [float32, bfloat16]
inputs:
  x: {shape: [16, 32], dtype: $dtype}
params:
  gain: {shape: [32], dtype: $dtype, init: {uniform: [0.5, 1.5]}}
  w_gate: {shape: [32, 64], dtype: $dtype}
  w_up: {shape: [32, 64], dtype: $dtype}
  w_down: {shape: [64, 32], dtype: $dtype}
layers:
  norm: {op: RmsNorm, args: [x, gain]}
  gate: {op: MatMul, args: [norm.0, w_gate]}
  up: {op: MatMul, args: [norm.0, w_up]}
  opening: {op: Sigmoid, args: [gate]}
  hidden: {expr: gate * opening * up}
  down: {op: MatMul, args: [hidden, w_down]}
  out: {expr: x + down}
step: grad
grad: all
parallel: {device_num: 4}
script: {file: tensor_parallel.py, function: step, args: [$dtype]}
expect:
  numerics: true
  collectives:
    - {op: AllGather, direction: forward}
    - {op: ReduceScatter, direction: forward}
    - {op: AllGather, direction: backward}
    - {op: ReduceScatter, direction: backward}
    - {op: AllReduce, shape: [32]}
