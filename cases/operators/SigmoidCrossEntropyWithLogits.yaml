description: SigmoidCrossEntropyWithLogits pairs elements, so its operands are split alike.
tags: [loss]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  logits: [4, 8]
  labels: {shape: [4, 8], init: {uniform: [0, 1]}}
layers:
  y: {op: SigmoidCrossEntropyWithLogits, args: [logits, labels], strategy: [[2, 2], [2, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2], [2, 2]]}
      collectives: {AllGather: 2}
      numerics: true
  backward:
    step: grad
    expect:
      collectives: {}
      numerics: true
  # The operands split a shared axis differently. MindSpore says no more than this.
  refused:
    layers: {y: {strategy: [[2, 2], [4, 1]]}}
    expect: {error: 'SigmoidCrossEntropyWithLogitsInfo\d+ : Invalid strategy'}
