description: >-
  Four MLP blocks in a pipeline of four stages. Each stage has two data-parallel ranks. The parallel
  optimizer halves what each rank keeps.
tags: [model, pipeline]
parallel:
  parallel_mode: semi_auto_parallel
  device_num: 8
  pipeline_stages: 4
  enable_parallel_optimizer: true
  parallel_optimizer_config: {parallel_optimizer_threshold: 0}
inputs:
  x: [16, 16]
cells:
  block:
    inputs: [x]
    params: {w1: [16, 32], w2: [32, 16]}
    layers:
      up: {op: MatMul, args: [x, w1], strategy: [[2, 1], [1, 1]]}
      act: {op: GeLU, args: [up], strategy: [[2, 1]]}
      down: {op: MatMul, args: [act, w2], strategy: [[2, 1], [1, 1]]}
layers:
  blocks: {cell: block, args: [x], repeat: 4, stage: [0, 1, 2, 3]}
step: train
micro_batches: 4
expect:
  max_param_bytes: 2048  # half of one block
  # A stage gathers its two weights once in a step, and sends each micro-batch forward and its
  # gradient back.
  ranks:
    0:
      slices: {blocks.0.w1: [8, 32], blocks.0.w2: [16, 16], "blocks.[123].*": null}
      collectives: {AllGather: 2, ReduceScatter: 2, Send: 4, Receive: 4}
    2:
      slices: {blocks.0.w1: null, blocks.1.w1: [8, 32]}
      collectives:
        - {op: Receive, direction: forward, ranks: [0, 2], count: 4}
        - {op: Send, direction: forward, ranks: [2, 4], count: 4}
        - {op: Receive, direction: backward, ranks: [2, 4], count: 4}
        - {op: Send, direction: backward, ranks: [0, 2], count: 4}
    6:
      slices: {blocks.3.w2: [16, 16]}
      collectives: {AllGather: 2, ReduceScatter: 2, Send: 4, Receive: 4}
  numerics: true
