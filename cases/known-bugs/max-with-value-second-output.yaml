description: >-
  With the searched axis split, the maximum is wrong as soon as the index is used too. For
  [5, 6, 9, 3] one device gives 9, and rank 0 gives 6, the maximum of its own half.
tags: [wrong-numbers]
parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
inputs:
  x: {shape: [1, 4], init: [[5, 6, 9, 3]]}
layers:
  y: {op: ArgMaxWithValue, attrs: {axis: 1}, args: [x], strategy: [[1, 2]]}
expect: {numerics: true}
cases:
  bug:
    outputs: [y.0, y.1]
    xfail: Only one of the two outputs gets an AllReduce.
    skip: {reason: AllReduce does not take the int64 index yet, mindspore: "<2.9"}
  value-only:
    outputs: [y.1]
