description: >-
  One net, sharded twice in the same way: by the compiler in graph mode, and by hand in PyNative
  mode. Both must give the numbers of one device, with the same collectives.
tags: [eager]
inputs: {x: [8, 16]}
params: {w1: [16, 32], w2: [32, 16]}
layers:
  up: {op: MatMul, args: [x, w1], strategy: [[1, 1], [1, 4]]}
  act: {op: Tanh, args: [up], strategy: [[1, 4]]}
  down: {op: MatMul, args: [act, w2], strategy: [[1, 4], [4, 1]]}
parallel: {device_num: 4}
expect:
  numerics: true
cases:
  graph:
    parallel: {parallel_mode: semi_auto_parallel, full_batch: true}
    expect: {collectives: {AllReduce: 1}, max_comm_bytes: 768}
  port:
    script: {file: mlp.py, function: forward}
    expect: {collectives: {AllReduce: 1}, max_comm_bytes: 768}
  port-gradients:
    script: {file: mlp.py, function: gradients}
    step: grad
    grad: params
    expect: {collectives: {AllReduce: 2}}
