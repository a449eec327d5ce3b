description: >-
  With the picked axis split, ranks look up at the wrong offset unless the slices lie on neighbouring
  ranks. One device gives [40, 10]; ranks 0 and 2 give [0, 40], and ranks 1 and 3 give [60, 0].
tags: [wrong-numbers]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [4], init: [10, 20, 30, 40]}
  index: {shape: [2], dtype: int32, init: [3, 0]}
layers:
  y: {op: GatherD, args: [x, 0, index], strategy: [[2], [1]]}
expect: {numerics: true}
cases:
  bug:
    xfail: The offset comes from the rank's number, not from its place in the device matrix.
  one-slice-a-rank:
    layers: {y: {strategy: [[4], [1]]}}
