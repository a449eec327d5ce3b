description: In MaskedFill, a mask that is broadcast down the rows is split like the columns.
tags: [broadcast]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [4, 8]
  mask: {shape: [8], dtype: bool}
consts:
  value: {shape: [], init: -1}
layers:
  y: {op: MaskedFill, args: [x, mask, value], strategy: [[2, 2], [2], []]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2], [2], []]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    layers: {loss: {op: Sin, args: [y], strategy: [[2, 2]]}}
    expect:
      collectives: {}
      numerics: true
  # The operands split a shared axis differently. MindSpore says no more than this.
  refused:
    layers: {y: {strategy: [[2, 2], [1], []]}}
    expect: {error: 'MaskedFillInfo\d+ : Invalid strategy'}
