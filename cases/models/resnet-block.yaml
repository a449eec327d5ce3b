description: >-
  A ResNet block whose image is split in height and width. Each 3 x 3 convolution exchanges a border
  of one pixel with the neighbouring ranks.
tags: [model, vision]
vars:
  tiles: [1, 1, 2, 2]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4, global_rank: all}
inputs:
  x: [2, 4, 16, 16]
cells:
  conv:
    inputs: [x]
    params:
      kernel: [4, 4, 3, 3]
      # BatchNorm would use each tile's own statistics. With frozen statistics, it is this scale.
      scale: {shape: [1, 4, 1, 1], init: {uniform: [0.5, 1.5]}}
    layers:
      convolve:
        op: Conv2D
        attrs: {out_channel: 4, kernel_size: 3, pad_mode: same}
        args: [x, kernel]
        strategy: [$tiles, [1, 1, 1, 1]]
      norm: {op: Mul, args: [convolve, scale], strategy: [$tiles, [1, 1, 1, 1]]}
layers:
  first: {cell: conv, args: [x]}
  act: {op: ReLU, args: [first], strategy: [$tiles]}
  second: {cell: conv, args: [act]}
  residual: {op: Add, args: [x, second], strategy: [$tiles, $tiles]}
  out: {op: ReLU, args: [residual], strategy: [$tiles]}
step: train
expect:
  slices: {"*.kernel": [4, 4, 3, 3]}
  # The input needs no gradient, so only the second border travels back.
  collectives: {NeighborExchangeV2: 2, NeighborExchangeV2Grad: 1, AllReduce: 4}
  # Three borders of 8 + 8 + 1 pixels, 2 x 4 floats each: 1,632. Gradients, 3/2 of 1,184: 1,776.
  max_comm_bytes: 3408
  numerics: true
