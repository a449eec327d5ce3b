description: >-
  Data parallelism with sharded parameters, written by hand. A rank has some samples, and some rows
  of each parameter. It gathers the parameters, and gets the summed gradients of its own rows.
tags: [eager]
matrix:
  n: [2, 8]
inputs: {x: [16, 32], target: [16, 8]}
params: {w1: [32, 64], w2: [64, 8]}
layers:
  hidden: {op: MatMul, args: [x, w1]}
  act: {op: Tanh, args: [hidden]}
  out: {op: MatMul, args: [act, w2]}
  squares: {expr: (out - target) ** 2}
  loss: {op: ReduceMean, args: [squares]}
step: grad
grad: params
parallel: {device_num: $n}
script: {file: sharded_data_parallel.py, function: step}
expect:
  numerics: true
  collectives: {AllGather: 2, ReduceScatter: 2, AllReduce: 1}
  # The parameters have 10,240 bytes, and the loss has 4.
  max_comm_bytes: 2 * ($n - 1) * (10240 + 4) / $n
