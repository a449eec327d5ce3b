description: PReLU splits its slopes like the channels.
tags: [activation]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [4, 8, 2]
params:
  slope: [8]
layers:
  y: {op: PReLU, args: [x, slope], strategy: [[2, 2, 1], [2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2, 1], [2]]}
      slices: {slope: [4]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    grad: all
    expect:
      collectives:
        - {op: AllReduce, layer: slope, direction: backward, ranks: [0, 2], count: 1}
        - {count: 1}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 2, 1], [1]]}}
    expect: {error: Invalid channel strategy}
