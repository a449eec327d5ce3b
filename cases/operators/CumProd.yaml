description: CumProd splits every axis but the one that it runs along.
tags: [scan]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [2, 4, 4], init: {uniform: [0.5, 1.5]}}
layers:
  y: {op: CumProd, args: [x, 1], strategy: [[2, 1, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 1, 2]]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 2, 1]]}}
    expect: {error: '''dim''/''axis'' can not be split'}
