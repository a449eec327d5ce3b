description: Unique is never split, so every rank repeats all of the work.
tags: [sorting]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  ids: {shape: [8], dtype: int32, init: {randint: [0, 5]}}
layers:
  y: {op: Unique, args: [ids], strategy: [[1]]}
outputs: [y.0, y.1]
cases:
  forward:
    expect:
      strategies: {y: [[1]]}
      collectives: {}
      numerics: true
  # No backward case: integers have no gradient.
  refused:
    layers: {y: {strategy: [[4]]}}
    expect: {error: only support repeat calculate}
