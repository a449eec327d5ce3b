description: IOU splits both sets of boxes, and a rank gets one block of the overlaps.
tags: [image]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  a: {shape: [4, 4], init: [[0, 0, 4, 4], [1, 2, 5, 7], [2, 1, 9, 3], [3, 3, 6, 8]]}
  b: {shape: [4, 4], init: [[1, 1, 3, 5], [0, 2, 6, 6], [4, 0, 8, 4], [2, 2, 7, 9]]}
layers:
  y: {op: IOU, args: [a, b], strategy: [[2, 1], [2, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 1], [2, 1]]}
      collectives: {AllGather: 2}
      numerics: true
  # No backward case: the gradient is zero everywhere.
  refused:
    layers: {y: {strategy: [[1, 2], [1, 2]]}}
    expect: {error: Only supports shard the 0th dimension}
