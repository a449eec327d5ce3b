description: LogicalNot is elementwise, so each rank works on its own columns.
tags: [elementwise]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [6, 8], dtype: bool}
layers:
  y: {op: LogicalNot, args: [x], strategy: [[1, 4]]}
cases:
  forward:
    xfail: {reason: AllGather does not take bool yet, mindspore: "<2.9"}
    expect:
      strategies: {y: [[1, 4]]}
      collectives: {AllGather: 1}
      numerics: true
  # No backward case: a truth value has no gradient.
  refused:
    layers: {y: {strategy: [[4, 1]]}}
    expect: {error: shape value 6 at dim index 0 cannot be divisible by strategy value 4}
