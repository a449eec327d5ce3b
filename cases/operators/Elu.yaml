description: Elu is elementwise, so a split in two leaves each half computed by two ranks.
tags: [activation]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [4, 6]
layers:
  y: {op: Elu, args: [x], strategy: [[2, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 1]]}
      collectives:
        - {op: AllGather, ranks: [0, 2], count: 1}
        - {count: 1}
      numerics: true
  backward:
    step: grad
    expect:
      collectives: {}
      numerics: true
  refused:
    layers: {y: {strategy: [[4, 2]]}}
    expect: {error: requires 8 devices}
