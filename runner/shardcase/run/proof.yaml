# What must hold for a MindSpore to be trusted on the virtual devices. `doctor` prints each description.
parallel: {parallel_mode: semi_auto_parallel, device_num: 8, global_rank: 5}
inputs: {x: [16, 32]}
params: {w: [32, 8]}
layers:
  project: {op: MatMul, args: [x, w], strategy: [[2, 4], [4, 1]]}

cases:
  shards:
    description: "a MatMul compiles for 8 virtual devices: w [32, 8] is sliced to [8, 8], with one
      AllReduce among ranks 4 to 7"
    expect:
      slices: {w: [8, 8]}
      collectives: [{op: AllReduce, ranks: [4, 5, 6, 7]}]

  refuses:
    description: a strategy that splits 30 columns 4 ways is refused, and the reason is in the log
    inputs: {x: [16, 30]}
    params: {w: [30, 8]}
    expect:
      error: cannot be divisible

  # The compiler asks our C++ object for the size of a group, and scales gradients by the answer.
  computes:
    description: gradients on 4 virtual devices equal those on one device
    parallel: {device_num: 4, global_rank: 0}
    layers:
      project: {strategy: [[2, 2], [2, 1]]}
    step: grad
    grad: params
    expect:
      numerics: true
