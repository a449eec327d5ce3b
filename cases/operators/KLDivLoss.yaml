description: KLDivLoss splits both operands alike, and an AllReduce joins the partial sums.
tags: [loss]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  logits: [4, 8]
  labels: {shape: [4, 8], init: {uniform: [0.1, 1]}}
layers:
  y: {op: KLDivLoss, attrs: {reduction: sum}, args: [logits, labels], strategy: [[2, 2], [2, 2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2], [2, 2]]}
      collectives:
        - {op: AllReduce, ranks: [0, 1, 2, 3], count: 1}
        - {count: 1}
      numerics: true
  backward:
    step: grad
    layers: {loss: {op: Sin, args: [y], strategy: [[]]}}
    expect:
      collectives:
        - {op: AllReduce, direction: forward, ranks: [0, 1, 2, 3], count: 1}
        - {op: AllReduce, direction: backward, ranks: [0, 1, 2, 3], count: 1}
        - {count: 2}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 2], [4, 1]]}}
    expect: {error: '''logits'' and ''labels'' must be the same'}
