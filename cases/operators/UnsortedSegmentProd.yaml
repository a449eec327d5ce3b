description: When UnsortedSegmentProd splits the rows, an AllReduce joins the partial products.
tags: [segment]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [8, 4], init: {uniform: [0.5, 1.5]}}
  ids: {shape: [8], dtype: int32, init: [0, 1, 2, 0, 2, 1, 1, 0]}
layers:
  y: {op: UnsortedSegmentProd, args: [x, ids, 3], strategy: [[2, 2], [2]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 2], [2]]}
      collectives:
        - {op: AllReduce, ranks: [0, 2], count: 1}
        - {op: AllGather, ranks: [0, 1], count: 1}
        - {count: 2}
      numerics: true
  backward:
    step: grad
    layers: {loss: {op: Sin, args: [y], strategy: [[1, 1]]}}
    expect:
      collectives:
        - {op: AllReduce, layer: y, direction: forward, ranks: [0, 2], count: 1}
        - {op: AllGather, layer: loss, direction: forward, ranks: [0, 1], count: 1}
        - {op: ReduceScatter, layer: loss, direction: backward, ranks: [0, 1], count: 1}
        - {op: AllReduce, layer: y, direction: backward, ranks: [0, 2], count: 1}
        - {count: 4}
      numerics: true
  refused:
    layers: {y: {strategy: [[2, 2], [4]]}}
    expect: {error: should be same before the front size}
