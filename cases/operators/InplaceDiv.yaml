description: With InplaceDiv, each rank changes its own block of the parameter.
tags: [update]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [4, 8], init: {uniform: [0.5, 2]}}
params:
  w: [4, 8]
layers:
  y: {op: InplaceDiv, args: [w, x], strategy: [[2, 2], [2, 2]]}
cases:
  forward:
    skip: {reason: It has no sharding rule yet, mindspore: "<2.8"}
    expect:
      strategies: {y: [[2, 2], [2, 2]]}
      slices: {w: [2, 4]}
      collectives: {AllGather: 2}
      numerics: true
  # No backward case: it updates a parameter in place.
  # The operands split a shared axis differently. MindSpore says no more than this.
  refused:
    skip: {reason: It has no sharding rule yet, mindspore: "<2.8"}
    layers: {y: {strategy: [[2, 2], [4, 1]]}}
    expect: {error: 'InplaceDivInfo\d+ : Invalid strategy'}
