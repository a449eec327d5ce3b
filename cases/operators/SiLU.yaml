description: SiLU is elementwise, so each rank works on its own columns.
tags: [activation]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [6, 8]
layers:
  y: {op: SiLU, args: [x], strategy: [[1, 4]]}
cases:
  forward:
    expect:
      strategies: {y: [[1, 4]]}
      collectives: {AllGather: 1}
      numerics: true
  backward:
    step: grad
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[4, 1]]}}
    expect: {error: shape value 6 at dim index 0 cannot be divisible by strategy value 4}
