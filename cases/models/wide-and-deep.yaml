description: >-
  A wide-and-deep recommender. The embedding tables are split by rows, the dense layers by batch.
tags: [model, recommender]
vars: {batch: 16, fields: 4, vocabulary: 256, width: 8}
parallel: {parallel_mode: semi_auto_parallel, device_num: 8}
inputs:
  ids: {shape: [$batch, $fields], dtype: int32, init: {randint: [0, $vocabulary]}}
  clicked: {shape: [$batch, 1], init: {randint: [0, 2]}}
params:
  wide_table: {shape: [$vocabulary, 1], init: {normal: 0.5}}
  deep_table: {shape: [$vocabulary, $width], init: {normal: 0.5}}
layers:
  wide_rows: {op: Gather, args: [wide_table, ids, 0], strategy: [[8, 1], [1, 1]]}
  wide: {op: ReduceSum, args: [wide_rows, 1], strategy: [[8, 1, 1]]}
  deep_rows: {op: Gather, args: [deep_table, ids, 0], strategy: [[8, 1], [1, 1]]}
  features: {op: Reshape, args: [deep_rows, [$batch, $fields * $width]]}
  hidden:
    nn: Dense
    args: [features]
    attrs: {in_channels: $fields * $width, out_channels: 16, activation: relu}
  deep: {nn: Dense, args: [hidden], attrs: {in_channels: 16, out_channels: 1}}
  logit: {expr: wide + deep}
  errors: {op: SigmoidCrossEntropyWithLogits, args: [logit, clicked]}
  loss: {op: ReduceMean, args: [errors, [0, 1]]}
step: train
optimizer: {name: Adam, learning_rate: 0.01, eps: 1.0e-3}
expect:
  slices: {wide_table: [32, 1], deep_table: [32, 8], hidden.weight: [16, 32]}
  strategies: {hidden.matmul: [[8, 1], [1, 1]]}
  collectives:
    # Each rank looks up the rows that it holds; the sum is scattered by batch.
    - {op: ReduceScatter, direction: forward, layer: "*_rows", count: 2}
    - {op: AllGather, direction: backward, layer: "*_rows", count: 2}
    # The tables have no replicas. The dense layers' weights and biases have eight replicas.
    - {layer: "*_table", count: 0}
    - {op: AllReduce, direction: backward, layer: hidden, count: 2}
    - {op: AllReduce, direction: backward, layer: deep, count: 2}
  numerics: true
