description: CropAndResize splits the boxes and the channels, and never height or width.
tags: [image]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 4, 4, 2]
  boxes: {shape: [4, 4], init: {uniform: [0, 1]}}
  image_of: {shape: [4], dtype: int32, init: [1, 0, 0, 1]}
layers:
  y: {op: CropAndResize, args: [x, boxes, image_of, [2, 2]], strategy: [[1, 1, 1, 2], [2, 1], [2]]}
cases:
  forward:
    expect:
      strategies: {y: [[1, 1, 1, 2], [2, 1], [2]]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[1, 2, 1, 1], [2, 1], [2]]}}
    expect: {error: not support the H/W dimension}
