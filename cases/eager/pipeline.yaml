description: >-
  A pipeline of two stages with two micro-batches, written by hand. The first stage sends its
  activations, and receives their gradients.
tags: [eager, pipeline]
inputs: {x: [8, 16]}
params: {w1: [16, 32], w2: [32, 4]}
layers:
  first: {op: MatMul, args: [x, w1]}
  act: {op: Tanh, args: [first]}
  second: {op: MatMul, args: [act, w2]}
step: grad
grad: params
parallel: {device_num: 2}
script: {file: pipeline.py, function: step}
expect:
  numerics: true
  ranks:
    0: {collectives: {Send: 2, Receive: 2}, max_comm_bytes: 1024}
    1: {collectives: {Send: 2, Receive: 2}, max_comm_bytes: 1024}
