description: NanToNum is elementwise, so each rank works on its own rows.
tags: [elementwise]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [8, 6]
layers:
  y: {op: NanToNum, attrs: {nan: 0.0, posinf: 1.0, neginf: -1.0}, args: [x], strategy: [[4, 1]]}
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
