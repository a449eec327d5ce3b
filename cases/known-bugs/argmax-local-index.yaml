description: >-
  With the searched axis split, the index counts from the start of a slice. For [5, 6, 9, 3] one
  device gives 2; the ranks find 1 and 0 in their halves, and agree on the larger, 1.
tags: [wrong-numbers]
parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
inputs:
  x: {shape: [4], init: [5, 6, 9, 3]}
layers:
  y: {op: Argmax, args: [x], strategy: [[2]]}
expect: {numerics: true}
cases:
  bug:
    xfail: The AllReduce takes the maximum of the local indices. MindSpore only logs a warning.
  unsplit:
    layers: {y: {strategy: [[1]]}}
