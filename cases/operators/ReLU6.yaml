description: ReLU6 is elementwise, so each rank works on its own rows.
tags: [activation]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [8, 6], init: {normal: 5}}
layers:
  y: {op: ReLU6, args: [x], strategy: [[4, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[4, 1]]}
      collectives: {AllGather: 1}
      numerics: true
  backward:
    step: grad
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[4]]}}
    expect: {error: 'strategy len: 1 is not equal to inputs len: 2'}
