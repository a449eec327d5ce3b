description: EluExt is elementwise, so rows and columns split with no exchange.
tags: [activation]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [4, 6]
layers:
  y: {op: EluExt, args: [x], strategy: [[2, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2]]}
      collectives: {AllGather: 2}
      # No numerics: MindSpore has no CPU kernel for EluExt.
  backward:
    step: grad
    expect:
      collectives: {}
      # No numerics: as above.
  refused:
    layers: {y: {strategy: [[1, 4]]}}
    expect: {error: shape value 6 at dim index 1 cannot be divisible by strategy value 4}
