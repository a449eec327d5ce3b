description: SoftplusExt is elementwise, so the first and last of three axes split with no exchange.
tags: [activation]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 3, 4]
layers:
  y: {op: SoftplusExt, args: [x, 2, 20], strategy: [[2, 1, 2]]}
cases:
  forward:
    skip: {reason: It has no CPU kernel yet, mindspore: "<2.10"}
    expect:
      strategies: {y: [[2, 1, 2]]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    expect:
      collectives: {}
      # No numerics: MindSpore has no CPU kernel for SoftplusGradExt.
  refused:
    layers: {y: {strategy: [[1, 3, 1]]}}
    expect: {error: 'must be the power of 2, but get 3'}
