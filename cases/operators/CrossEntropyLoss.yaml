description: CrossEntropyLoss splits the batch, and never the classes.
tags: [loss]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  logits: [8, 4]
  labels: {shape: [8], dtype: int64, init: {randint: [0, 4]}}
layers:
  y: {op: CrossEntropyLoss, args: [logits, labels, null, {text: none}], strategy: [[4, 1], [4]]}
outputs: [y.0]
cases:
  forward:
    expect:
      strategies: {y: [[4, 1], [4]]}
      collectives: {AllGather: 1}
      # No numerics: MindSpore has no CPU kernel for CrossEntropyLoss.
  backward:
    step: grad
    expect:
      collectives: {}
      # No numerics: as above.
  refused:
    layers: {y: {strategy: [[2, 2], [2]]}}
    expect: {error: num_class dimension is not 1}
