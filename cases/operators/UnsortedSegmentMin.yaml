description: When UnsortedSegmentMin splits the rows, every rank gathers all partial minima.
tags: [segment]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [8, 4]
  ids: {shape: [8], dtype: int32, init: [0, 1, 1, 0, 0, 1, 1, 0]}
layers:
  y: {op: UnsortedSegmentMin, args: [x, ids, 2], strategy: [[4, 1], [4]]}
cases:
  # A split of rows and columns compiles to wrong numbers: known-bugs/segment-max-group.yaml.
  forward:
    expect:
      strategies: {y: [[4, 1], [4]]}
      collectives:
        - {op: AllGather, ranks: [0, 1, 2, 3], count: 1}
        - {count: 1}
      numerics: true
  backward:
    step: grad
    layers: {loss: {op: Sin, args: [y], strategy: [[1, 1]]}}
    expect:
      collectives:
        - {op: AllGather, direction: forward, ranks: [0, 1, 2, 3], count: 1}
        - {op: ReduceScatter, direction: backward, ranks: [0, 1, 2, 3], count: 1}
        - {count: 2}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 2], [4]]}}
    expect: {error: should be same before the front size}
