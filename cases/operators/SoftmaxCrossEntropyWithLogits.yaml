description: SoftmaxCrossEntropyWithLogits splits the batch, and never the classes.
tags: [loss]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  logits: [8, 4]
  labels: {shape: [8, 4], init: {uniform: [0, 1]}}
layers:
  y: {op: SoftmaxCrossEntropyWithLogits, args: [logits, labels], strategy: [[4, 1], [4, 1]]}
outputs: [y.0]
cases:
  forward:
    expect:
      strategies: {y: [[4, 1], [4, 1]]}
      collectives: {AllGather: 1}
      numerics: true
  backward:
    step: grad
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 2], [2, 2]]}}
    expect: {error: axis dimension is not 1}
