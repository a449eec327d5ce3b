description: ResizeBilinearV2 splits batch and channels with no exchange, and never height.
tags: [image]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 2, 4, 4]
layers:
  y: {op: ResizeBilinearV2, args: [x, [8, 8]], strategy: [[2, 2, 1, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2, 1, 1]]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    layers: {loss: {op: Sin, args: [y], strategy: [[2, 2, 1, 1]]}}
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[1, 1, 2, 1]]}}
    expect: {error: Do not support split H dimension}
