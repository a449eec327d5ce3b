description: With Assign, each rank overwrites its own block of the parameter.
tags: [update]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [4, 8]
params:
  w: [4, 8]
layers:
  y: {op: Assign, args: [w, x], strategy: [[2, 2], [2, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2], [2, 2]]}
      slices: {w: [2, 4]}
      collectives: {AllGather: 2}
      numerics: true
  # No backward case: it updates a parameter in place.
  # The operands split a shared axis differently. MindSpore says no more than this.
  refused:
    layers: {y: {strategy: [[2, 2], [4, 1]]}}
    expect: {error: 'AssignInfo\d+ : Invalid strategy'}
