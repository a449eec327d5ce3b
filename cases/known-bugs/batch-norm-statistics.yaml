description: >-
  In training, with the batch split, each rank normalizes by the statistics of its own samples. The
  batch [-7, -1, 1, 7] has mean 0 and deviation 5, so one device gives [-1.4, -0.2, 0.2, 1.4]. The
  ranks give [-1, 1, -1, 1].
tags: [wrong-numbers]
parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
inputs:
  x: {shape: [4, 1], init: [[-7], [-1], [1], [7]]}
params:
  scale: {shape: [1], init: 1}
  bias: {shape: [1], init: 0}
  mean: {shape: [1], init: 0, requires_grad: false}
  variance: {shape: [1], init: 1, requires_grad: false}
layers:
  y:
    op: BatchNorm
    attrs: {is_training: true}
    args: [x, scale, bias, mean, variance]
    strategy: [[2, 1], [1], [1], [1], [1]]
outputs: [y.0]
expect: {numerics: true}
cases:
  bug:
    xfail: BatchNorm is not replaced by SyncBatchNorm.
  unsplit:
    layers: {y: {strategy: [[1, 1], [1], [1], [1], [1]]}}
