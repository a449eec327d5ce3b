description: FmodScalar is elementwise, so a split in two leaves each half computed by two ranks.
tags: [elementwise]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [4, 6], init: {normal: 5}}
layers:
  y: {op: FmodScalar, args: [x, 1.5], strategy: [[2, 1]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 1]]}
      collectives:
        - {op: AllGather, ranks: [0, 2], count: 1}
        - {count: 1}
      # No numerics: MindSpore has no CPU kernel for FmodScalar.
  backward:
    step: grad
    expect:
      collectives: {}
      # No numerics: as above.
  refused:
    layers: {y: {strategy: [[4, 2]]}}
    expect: {error: requires 8 devices}
