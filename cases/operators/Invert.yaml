description: Invert is elementwise, so each rank works on its own rows.
tags: [elementwise]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [8, 6], dtype: int16, init: {randint: [-99, 99]}}
layers:
  y: {op: Invert, args: [x], strategy: [[4, 1]]}
cases:
  forward:
    xfail: {reason: AllGather does not take int16 yet, mindspore: "<2.9"}
    expect:
      strategies: {y: [[4, 1]]}
      collectives: {AllGather: 1}
      numerics: true
  # No backward case: integers have no gradient.
  refused:
    layers: {y: {strategy: [[4]]}}
    expect: {error: 'strategy len: 1 is not equal to inputs len: 2'}
