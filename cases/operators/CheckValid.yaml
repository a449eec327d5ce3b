description: CheckValid splits the boxes, and every rank has the whole size of the image.
tags: [image]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  boxes: {shape: [4, 4], init: [[0, 0, 4, 4], [1, 2, 5, 7], [2, 1, 9, 3], [3, 3, 6, 8]]}
  image: {shape: [3], init: [8, 8, 1]}
layers:
  y: {op: CheckValid, args: [boxes, image], strategy: [[4, 1], [1]]}
cases:
  forward:
    xfail: {reason: AllGather does not take bool yet, mindspore: "<2.9"}
    expect:
      strategies: {y: [[4, 1], [1]]}
      collectives: {AllGather: 1}
      numerics: true
  # No backward case: a truth value has no gradient.
  refused:
    layers: {y: {strategy: [[2, 2], [1]]}}
    expect: {error: second dimension of the first input can not be split}
