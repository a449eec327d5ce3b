description: RepeatInterleaveTensor splits every axis but the repeated one, and never the counts.
tags: [shape]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [2, 4, 4]
  repeats: {shape: [4], dtype: int64, init: [1, 2, 0, 3]}
layers:
  y: {op: RepeatInterleaveTensor, args: [x, repeats, 1, 6], strategy: [[2, 1, 2], [1]]}
cases:
  forward:
    expect:
      strategies: {y: [[2, 1, 2], [1]]}
      collectives: {AllGather: 2}
      # No numerics: MindSpore has no CPU kernel for RepeatInterleaveTensor.
  backward:
    step: grad
    expect:
      collectives: {}
      # No numerics: as above.
  refused:
    layers: {y: {strategy: [[2, 2, 1], [1]]}}
    expect: {error: dimension 'dim' can not be split}
