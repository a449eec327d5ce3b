description: Cummin splits every axis but the one that it runs along, in values and indices.
tags: [scan]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 4, 4]
layers:
  y: {op: Cummin, attrs: {axis: 1}, args: [x], strategy: [[2, 1, 2]]}
outputs: [y.0, y.1]
cases:
  forward:
    expect:
      strategies: {y: [[2, 1, 2]]}
      collectives: {AllGather: 4}
      numerics: true
  backward:
    step: grad
    outputs: [y.0]
    expect:
      collectives: {}
      # No numerics: MindSpore has no CPU kernel for InplaceScatterAdd.
  refused:
    layers: {y: {strategy: [[2, 2, 1]]}}
    expect: {error: '''dim''/''axis'' can not be split'}
