description: >-
  Where two ranks hold the same largest value, each gets the whole gradient. For [1, 5, 5, 2] one
  device gives the gradient [0, 0.5, 0.5, 0], and the ranks give [0, 1, 1, 0].
tags: [wrong-numbers]
parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
inputs:
  x: {shape: [4], init: [1, 5, 5, 2]}
layers:
  y: {op: ReduceMax, args: [x, 0], strategy: [[2]]}
step: grad
expect: {numerics: true}
cases:
  bug:
    xfail: The gradient of a maximum AllReduce does not count the ranks that tie.
  tie-within-a-rank:
    inputs: {x: {init: [5, 5, 1, 2]}}
