description: BoundingBoxEncode splits the boxes, and never their four coordinates.
tags: [image]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  anchors: {shape: [4, 4], init: [[0, 0, 4, 4], [1, 2, 5, 7], [2, 1, 9, 3], [3, 3, 6, 8]]}
  truth: {shape: [4, 4], init: [[1, 1, 3, 5], [0, 2, 6, 6], [4, 0, 8, 4], [2, 2, 7, 9]]}
layers:
  y: {op: BoundingBoxEncode, args: [anchors, truth], strategy: [[4, 1], [4, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[4, 1], [4, 1]]}
      collectives: {AllGather: 1}
      numerics: true
  # No backward case: MindSpore defines no gradient for it.
  refused:
    layers: {y: {strategy: [[2, 2], [2, 2]]}}
    expect: {error: only support shard the first dimension}
