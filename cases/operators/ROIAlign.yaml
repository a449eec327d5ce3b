description: ROIAlign splits the regions and the channels, and never height or width.
tags: [image]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 2, 6, 6]
  rois: {shape: [2, 5], init: [[1, 0, 0, 3, 3], [0, 1, 2, 5, 4]]}
layers:
  y:
    op: ROIAlign
    attrs: {pooled_height: 2, pooled_width: 2, spatial_scale: 1.0}
    args: [x, rois]
    strategy: [[1, 2, 1, 1], [2, 1]]
cases:
  forward:
    expect:
      strategies: {y: [[1, 2, 1, 1], [2, 1]]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[1, 1, 2, 1], [2, 1]]}}
    expect: {error: 'strategy\[0\]\[2\] and strategy\[0\]\[3\] must be 1'}
