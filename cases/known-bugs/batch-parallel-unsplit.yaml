description: >-
  With a strategy that splits nothing, each rank solves the whole batch, and the copies are joined as
  if they were slices. `a` is the identity, so one device gives the two matrices of `b`. The ranks
  give four.
tags: [wrong-numbers]
parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
inputs:
  a: {shape: [2, 2, 2], init: [[[1, 0], [0, 1]], [[1, 0], [0, 1]]]}
  b: {shape: [2, 2, 2], init: [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]}
layers:
  y: {op: SolveTriangular, args: [a, b], strategy: [[1, 1, 1], [1, 1, 1]]}
expect: {numerics: true}
cases:
  bug:
    xfail: The output counts as split over all devices, whatever the strategy says.
  split:
    layers: {y: {strategy: [[2, 1, 1], [2, 1, 1]]}}
