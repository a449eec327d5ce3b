description: With its classes split, OneHot is refused for int64 indices. One device accepts them.
tags: [wrongly-refused]
parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
inputs:
  ids: {shape: [2], dtype: int64, init: [3, 0]}
consts:
  hot: {shape: [], init: 1}
  cold: {shape: [], init: 0}
layers:
  y: {op: OneHot, args: [ids, 4, hot, cold], strategy: [[1, 2], [], []]}
expect: {numerics: true}
cases:
  bug:
    xfail: The nodes that shift the indices mix them with int32 constants.
  int32:
    inputs: {ids: {dtype: int32}}
