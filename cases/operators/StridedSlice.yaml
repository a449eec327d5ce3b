description: StridedSlice splits only the axes that it takes whole, with a stride of 1.
tags: [shape]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 6, 4]
layers:
  y: {op: StridedSlice, args: [x, [0, 1, 0], [2, 5, 4], [1, 1, 1]], strategy: [[2, 1, 2]]}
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
    expect: {error: 'not fully fetched, the dimension can not be split'}
