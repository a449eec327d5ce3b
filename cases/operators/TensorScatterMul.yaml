description: TensorScatterMul splits the axes that its indices do not address with no exchange.
tags: [scatter]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [8, 4]
  index: {shape: [4, 1], dtype: int32, init: [[6], [0], [3], [5]]}
  updates: {shape: [4, 4], init: {uniform: [0.5, 2]}}
layers:
  y: {op: TensorScatterMul, args: [x, index, updates], strategy: [[1, 4], [1, 1], [1, 4]]}
cases:
  # A split of the rows compiles to wrong numbers: known-bugs/scatter-nd-row-split.yaml.
  forward:
    expect:
      strategies: {y: [[1, 4], [1, 1], [1, 4]]}
      collectives: {AllGather: 1}
      numerics: true
  backward:
    step: grad
    layers: {loss: {op: Sin, args: [y], strategy: [[1, 4]]}}
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[1, 4], [2, 1], [2, 4]]}}
    expect: {error: indices can not be split}
