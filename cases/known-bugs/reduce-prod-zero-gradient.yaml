description: >-
  With the reduced axis split, a zero makes the gradient NaN. For [0, 2, 3, 4] one device gives the
  gradient [24, 0, 0, 0], and the ranks give [NaN, NaN, 0, 0].
tags: [wrong-numbers]
parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
inputs:
  x: {shape: [4], init: [0, 2, 3, 4]}
layers:
  y: {op: ReduceProd, args: [x, 0], strategy: [[2]]}
step: grad
expect: {numerics: true}
cases:
  bug:
    xfail: The gradient of a product AllReduce divides by the rank's partial product.
  no-zero:
    inputs: {x: {init: [1, 2, 3, 4]}}
