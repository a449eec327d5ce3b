description: >-
  A two-layer perceptron, with its columns and then its rows split, checked operator by operator.
tags: [reference]
parallel: {parallel_mode: semi_auto_parallel, device_num: 8}
mesh: {dp: 2, mp: 4}
inputs:
  x: [16, 32]
params:
  w1: [32, 64]
  w2: [64, 8]
layers:
  up: {op: MatMul, args: [x, w1], strategy: [[2, 1], [1, 4]]}
  act: {op: Tanh, args: [up], strategy: [[2, 4]]}
  down: {op: MatMul, args: [act, w2], strategy: [[2, 4], [4, 1]]}
step: train
cases:
  aligned:
    expect:
      layouts: {w1: [null, mp], w2: [mp, null], up: [dp, mp], act: [dp, mp]}
      operators:
        # A rank has 16 / 2 rows and 64 / 4 columns. It takes its rows from the whole input.
        - {op: MatMul, layer: up, direction: forward, shape: [8, 16], inputs: [{inputs: [x]}, w1]}
        - {op: MatMul, layer: down, direction: forward, shape: [8, 8], inputs: [act, w2]}
        # `down` has a gradient for both operands; `up` has one only for its weight.
        - {op: MatMul, layer: down, direction: backward, count: 2}
        - {op: MatMul, layer: up, direction: backward, attrs: {transpose_a: true}, shape: [32, 16]}
        # The compiler marks each weight that the two replicas share.
        - {op: _MirrorOperator, attrs: {dev_num: 2}, count: 2, graph: sharded}
      collectives:
        - {role: redistribution, count: 0}
        - {role: partial_result, direction: forward, shape: [8, 8], attrs: {op: sum}}
        - {role: gradient, layer: w1, shape: [32, 16], dtype: float32}
        - {role: gradient, layer: w2, shape: [16, 8], dtype: float32}
      ranks:
        6:  # It has the second half of the batch, and the same columns as rank 2.
          operators: [{op: StridedSlice, inputs: [x, [8, 0], [16, 32]]}]
          collectives: [{role: gradient, ranks: [2, 6], count: 2}]
      numerics: true
  gathered:
    layers: {act: {strategy: [[2, 1]]}}
    expect:
      layouts: {up: [dp, mp], act: [dp, null]}
      operators:
        # An AllGather joins along the rows, so its four parts are cut apart and joined as columns.
        - {op: AllGather, direction: forward, shape: [32, 16], inputs: [up], before: {op: Tanh}}
        - {op: Split, direction: forward, inputs: [{op: AllGather}, 0, 4]}
        - {op: Tanh, shape: [8, 64], inputs: [{op: Concat}]}
      collectives:
        - {role: redistribution, layer: act, count: {min: 1, max: 2}}
  overridden:
    parallel: {parallel_mode: stand_alone, device_num: 1}
    layers:
      up: {strategy: null}
      act: {strategy: null}
    expect:
      warnings: ["of `down` was not applied: stand_alone ignores strategies"]
      operators:
        - {op: MatMul, layer: down, direction: forward, shape: [16, 8]}
      log:
        - {line: "may be (wrong|incorrect)", count: 0}
