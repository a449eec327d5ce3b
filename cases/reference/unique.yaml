description: >-
  An embedding lookup of the distinct ids only, so its shapes are dynamic. Based on
  test_unique_row_split and test_unique_column_split in MindSpore 1.x.
tags: [reference]
parallel: {parallel_mode: semi_auto_parallel, device_num: 8}
inputs:
  indices: {shape: [32, 64], dtype: int32, init: {randint: [0, 2000]}}
params:
  embedding_table: [2000, 128]
  mul_weight: [32, 64, 1]
layers:
  flat: {op: Reshape, args: [indices, [-1]]}
  unique: {op: Unique, args: [flat], strategy: [[1]]}
  lookup: {op: GatherV2, args: [embedding_table, unique.0, 0], strategy: [[1, 8], [1]]}
  spread: {op: GatherV2, args: [lookup, unique.1, 0], strategy: [[1, 8], [1]]}
  weight: {op: Reshape, args: [spread, [32, 64, 128]]}
  scaled: {op: Mul, args: [weight, mul_weight]}
step: train
cases:
  row-split:
    layers:
      lookup: {strategy: [[8, 1], [1]]}
      spread: {strategy: [[1, 1], [1]]}
    expect:
      warnings: ["`GatherV2` is an old name"]
      strategies: {lookup: [[8, 1], [1]], spread: [[1, 1], [1]]}
      slices: {embedding_table: [250, 128], mul_weight: [4, 64, 1]}
      # Each rank finds the rows that it holds, and an AllReduce sums them. The backward pass
      # has an AllReduce too.
      collectives: {AllReduce: 2}
      numerics: true
  column-split:  # as in the original test; the default search overrides its strategies
    parallel: {parallel_mode: auto_parallel}
    expect:
      warnings: ["`GatherV2` is an old name", was not applied]
      strategies: {lookup: [[8, 1], [1]]}
      slices: {embedding_table: [250, 128]}
      collectives:
        - {op: AllReduce, layer: lookup, count: 2}
      numerics: true
  column-split-kept:
    parallel: {parallel_mode: auto_parallel, search_mode: dynamic_programming}
    expect:
      warnings: ["`GatherV2` is an old name"]
      strategies: {lookup: [[1, 8], [1]], spread: [[1, 8], [1]]}
      slices: {embedding_table: [2000, 16]}
      # The lookups need no exchange. The columns are joined once, for the batch-split `scaled`.
      collectives: {AllGather: 1, ReduceScatter: 1}
      numerics: true
