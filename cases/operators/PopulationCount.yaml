description: >-
  PopulationCount is elementwise, so a split in two leaves each half computed by two ranks.
tags: [elementwise]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [4, 6], dtype: int16, init: {randint: [0, 999]}}
layers:
  y: {op: PopulationCount, args: [x], strategy: [[2, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 1]]}
      collectives:
        - {op: AllGather, ranks: [0, 2], count: 1}
        - {count: 1}
      numerics: true
  # No backward case: integers have no gradient.
  refused:
    layers: {y: {strategy: [[4, 2]]}}
    expect: {error: requires 8 devices}
