description: UniformCandidateSampler splits the batch of true classes.
tags: [random]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  classes: {shape: [4, 2], dtype: int64, init: {randint: [0, 8]}}
layers:
  y:
    op: UniformCandidateSampler
    attrs: {num_true: 2, num_sampled: 3, unique: false, range_max: 8}
    args: [classes]
    strategy: [[4, 1]]
outputs: [y.1]
cases:
  forward:
    expect:
      strategies: {y: [[4, 1]]}
      collectives: {AllGather: 1}
      # No numerics: each rank draws other random numbers than one device.
  refused:
    layers: {y: {strategy: [[8, 1]]}}
    expect: {error: shape value 4 at dim index 0 cannot be divisible by strategy value 8}
