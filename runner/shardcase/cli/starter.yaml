# In this folder, run both cases:    shardcase run mlp.yaml
# See which rank holds which slice:  shardcase explain mlp.yaml::column-then-row
description: A two-layer MLP on 8 devices.
parallel: {parallel_mode: semi_auto_parallel, device_num: 8}
inputs:
  x: [16, 32]
params:
  w1: [32, 128]
  w2: [128, 32]
layers:
  # A strategy says, for each operand, into how many slices each dimension is split.
  up: {op: MatMul, args: [x, w1], strategy: [[1, 1], [1, 8]]}
  act: {op: GeLU, args: [up], strategy: [[1, 8]]}
  down: {op: MatMul, args: [act, w2], strategy: [[1, 8], [8, 1]]}

# Each case changes some of the keys above, and says what must hold.
cases:
  # Columns, then rows: a device holds an eighth of each weight, and a partial sum of the output.
  column-then-row:
    expect:
      slices: {w1: [32, 16], w2: [16, 32]}
      collectives: {AllReduce: 1}

  # 100 columns do not split 8 ways, so the compiler must refuse.
  uneven:
    params: {w1: [32, 100], w2: [100, 32]}
    expect:
      error: cannot be divisible
