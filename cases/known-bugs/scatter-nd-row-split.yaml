description: >-
  When the rows that the indices point to are split, updates go to the wrong rows or are lost. For
  TensorScatterAdd, one device gives [[11], [2], [3], [44]] and the ranks give [[11], [12], [3], [4]].
tags: [wrong-numbers]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
matrix:
  op: [TensorScatterAdd, TensorScatterSub, TensorScatterMul, TensorScatterDiv, ScatterNdAdd, ScatterNdSub]
inputs:
  index: {shape: [2, 1], dtype: int32, init: [[0], [3]]}
  updates: {shape: [2, 1], init: [[10], [40]]}
params:
  w: {shape: [4, 1], init: [[1], [2], [3], [4]]}
layers:
  y: {op: $op, args: [w, index, updates], strategy: [[4, 1], [1, 1], [1, 1]]}
expect: {numerics: true}
cases:
  bug:
    xfail: The mask that picks a rank's updates miscounts which ranks hold a block of rows.
  unsplit:
    layers: {y: {strategy: [[1, 1], [1, 1], [1, 1]]}}
