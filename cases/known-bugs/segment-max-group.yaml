description: >-
  With rows and columns split, the columns' maxima (and minima) are mixed. One device gives the maxima
  [[3, 30], [4, 40]] and the ranks give [[30, 30], [40, 40]]. One device gives the minima [[1, 10],
  [2, 20]] and the ranks give [[1, 1], [2, 2]].
tags: [wrong-numbers]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
matrix:
  op: [UnsortedSegmentMax, UnsortedSegmentMin]
inputs:
  x: {shape: [4, 2], init: [[1, 10], [2, 20], [3, 30], [4, 40]]}
  ids: {shape: [4], dtype: int32, init: [0, 1, 0, 1]}
layers:
  y: {op: $op, args: [x, ids, 2], strategy: [[2, 2], [2]]}
expect: {numerics: true}
cases:
  bug:
    xfail: The partial results are gathered from all ranks, including the ranks that hold other columns.
  rows-only:
    layers: {y: {strategy: [[2, 1], [2]]}}
