description: LinSpace splits its output, and each rank moves start and stop to its own stretch.
tags: [creation]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [8]
consts:
  start: {shape: [], init: 1}
  stop: {shape: [], init: 8}
layers:
  y: {op: LinSpace, args: [start, stop, 8], strategy: [[4]]}
  out: {op: Mul, args: [y, x], strategy: [[4], [4]]}
cases:
  forward:
    expect:
      strategies: {y: [[4]]}
      collectives: {AllGather: 1}
      numerics: true
  refused:
    layers: {y: {strategy: [[16]]}}
    expect: {error: cannot be divisible}
