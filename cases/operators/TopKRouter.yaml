description: TopKRouter splits only the batch, since tokens compete for the capacity of an expert.
tags: [experts]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  choice: {shape: [4, 6, 2], dtype: int32, init: {randint: [0, 4]}}
layers:
  y: {op: TopKRouter, args: [choice, 3, 4], strategy: [[4, 1, 1]]}
outputs: [y.0, y.1]
cases:
  forward:
    expect:
      strategies: {y: [[4, 1, 1]]}
      collectives: {AllGather: 2}
      # No numerics: MindSpore has no CPU kernel for TopKRouter.
  # No backward case: integers have no gradient.
  refused:
    layers: {y: {strategy: [[2, 2, 1]]}}
    expect: {error: last two dimensions can't be shard}
