description: RandomChoiceWithMask is never split, so every rank repeats all of the work.
tags: [random]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  mask: {shape: [4, 8], dtype: bool}
layers:
  y:
    op: RandomChoiceWithMask
    attrs: {count: 4, seed: 1, seed2: 1}
    args: [mask]
    strategy: [[1, 1]]
outputs: [y.0]
cases:
  forward:
    expect:
      strategies: {y: [[1, 1]]}
      collectives: {}
      # No numerics: each rank draws other random numbers than one device.
  refused:
    layers: {y: {strategy: [[4, 1]]}}
    expect: {error: not splittable}
