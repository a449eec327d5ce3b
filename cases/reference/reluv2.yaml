description: ReLUV2 after a weighted input. Based on the four test_reluv2 tests in MindSpore 1.x.
tags: [reference]
parallel: {parallel_mode: semi_auto_parallel, device_num: 8}
inputs:
  x: [32, 16, 48, 64]
params:
  w1: [32, 16, 48, 64]
layers:
  scaled: {op: Mul, args: [x, w1]}
  relu: {op: ReLUV2, args: [scaled]}
outputs: [relu.0]
step: train
cases:
  all-devices:
    layers: {relu: {strategy: [[2, 1, 2, 2]]}}
    expect:
      warnings: ["`ReLUV2` is an old name"]
      strategies: {scaled: [[8, 1, 1, 1], [8, 1, 1, 1]], relu: [[2, 1, 2, 2]]}
      slices: {w1: [4, 16, 48, 64]}
      # Rank 0 gathers the first half of the batch. No two ranks share a slice of w1.
      collectives: &gather-half-the-batch
        - {count: 2}
        - {op: AllGather, layer: relu, direction: forward, ranks: [0, 1, 2, 3], count: 1}
        - {op: ReduceScatter, layer: relu, direction: backward, ranks: [0, 1, 2, 3], count: 1}
      numerics: true
  half-the-devices:
    layers: {relu: {strategy: [[2, 1, 2, 1]]}}
    expect:
      warnings: ["`ReLUV2` is an old name"]
      strategies: {relu: [[2, 1, 2, 1]]}
      slices: {w1: [4, 16, 48, 64]}
      collectives: *gather-half-the-batch
      numerics: true
  no-strategy:
    expect:
      warnings: ["`ReLUV2` is an old name"]
      strategies: {relu: [[8, 1, 1, 1]]}
      slices: {w1: [4, 16, 48, 64]}
      collectives: {}
      numerics: true
  auto-parallel:
    parallel: {parallel_mode: auto_parallel}
    expect:
      warnings: ["`ReLUV2` is an old name"]
      # The search splits nothing here, so all ranks hold w1 and reduce its gradient.
      slices: {w1: [32, 16, 48, 64]}
      collectives: {AllReduce: 1}
      numerics: true
