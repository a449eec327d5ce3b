description: CumSum splits every axis but the one that it runs along.
tags: [scan]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 4, 4]
layers:
  y: {op: CumSum, args: [x, 1], strategy: [[2, 1, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 1, 2]]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    layers: {loss: {op: Sin, args: [y], strategy: [[2, 1, 2]]}}
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 2, 1]]}}
    expect: {error: '''dim''/''axis'' can not be split'}
