description: >-
  A mixture-of-experts layer. Each rank routes its own tokens and holds one expert, so an AlltoAll
  takes the tokens to their experts, and another brings them back.
tags: [model, moe]
vars: {experts: 4, groups: 4, tokens: 8, hidden: 16, inner: 32}
parallel: {parallel_mode: semi_auto_parallel, device_num: 4, enable_alltoall: true}
inputs:
  x: [1, $groups, $tokens, $hidden]
params:
  router: [$hidden, $experts]
  w_up: {shape: [$experts, $hidden, $inner], init: {normal: 0.25}}
  w_down: {shape: [$experts, $inner, $hidden], init: {normal: 0.25}}
layers:
  flat: {op: Reshape, args: [x, [$groups * $tokens, $hidden]]}
  logits: {op: MatMul, args: [flat, router], strategy: [[4, 1], [1, 1]]}
  gates: {op: Softmax, args: [logits], strategy: [[4, 1]]}
  by_expert: {op: Transpose, args: [gates, [1, 0]], strategy: [[4, 1]]}
  weights: {op: Reshape, args: [by_expert, [$experts, $groups, $tokens, 1]]}
  dispatch: {op: Mul, args: [weights, x], strategy: [[1, 4, 1, 1], [1, 4, 1, 1]]}
  batches: {op: Reshape, args: [dispatch, [$experts, $groups * $tokens, $hidden]]}
  up: {op: BatchMatMul, args: [batches, w_up], strategy: [[4, 1, 1], [4, 1, 1]]}
  act: {op: GeLU, args: [up], strategy: [[4, 1, 1]]}
  down: {op: BatchMatMul, args: [act, w_down], strategy: [[4, 1, 1], [4, 1, 1]]}
  combine: {op: ReduceSum, args: [down, 0], strategy: [[1, 4, 1]]}
step: train
expect:
  slices: {router: [16, 4], w_up: [1, 16, 32], w_down: [1, 32, 16]}
  collectives:
    - {count: 5}
    - {op: AlltoAll, direction: forward, count: 2}
    - {op: AlltoAll, direction: backward, count: 2}
    # An expert has no replica; only the router's gradient is added up.
    - {op: AllReduce, layer: router, count: 1}
  numerics: true
