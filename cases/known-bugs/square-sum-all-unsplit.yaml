description: The compiler segfaults on a SquareSumAll that is not split.
tags: [crash]
parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
inputs:
  a: [2]
  b: [2]
layers:
  y: {op: SquareSumAll, args: [a, b], strategy: [[1], [1]]}
expect: {numerics: true}
cases:
  bug:
    xfail: The compiler reads the first group of a list that is empty.
  split:
    layers: {y: {strategy: [[2], [2]]}}
