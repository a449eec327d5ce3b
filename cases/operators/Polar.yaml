description: Polar pairs elements, so its operands are split alike.
tags: [elementwise]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  radius: {shape: [4, 8], init: {uniform: [0.5, 2]}}
  angle: [4, 8]
layers:
  y: {op: Polar, args: [radius, angle], strategy: [[4, 1], [4, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[4, 1], [4, 1]]}
      collectives: {AllGather: 1}
      numerics: true
  backward:
    step: grad
    layers: {real: {op: Real, args: [y], strategy: [[4, 1]]}}
    expect:
      collectives: {}
      numerics: true
  # The operands split a shared axis differently. MindSpore says no more than this.
  refused:
    layers: {y: {strategy: [[4, 1], [2, 2]]}}
    expect: {error: 'PolarInfo\d+ : Invalid strategy'}
