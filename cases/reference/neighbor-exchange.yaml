description: >-
  A hand-written NeighborExchange in a training step. Based on test_NeighborExchange_single_input and
  test_NeighborExchange_two_inputs in MindSpore 1.x.
tags: [reference]
parallel: {device_num: 8}
inputs:
  x1: [32, 16]
  x2: [16, 32]
params:
  w1: [32, 32]
layers:
  product: {op: MatMul, args: [x1, x2]}
  scaled: {op: Mul, args: [product, w1]}
  exchange:
    op: NeighborExchange
    args: [[scaled]]
    attrs:
      send_rank_ids: {list: [0]}
      send_shapes: [{list: [32, 32]}]
      recv_rank_ids: {list: [1, 2]}
      recv_shapes: [{list: [32, 32]}, {list: [32, 64]}]
      recv_type: {dtype: float32}
outputs: [exchange.0]
step: train
cases:
  single-input:
    expect:
      slices: {w1: [32, 32]}
      collectives:
        - {op: NeighborExchange, direction: forward, ranks: [0, 1, 2], count: 1}
        - {op: NeighborExchange, direction: backward, ranks: [0, 1, 2], count: 1}
      max_comm_bytes: 16384  # [32, 32] out; gradients of [32, 32] and [32, 64] back
  two-inputs:  # as in the original test: two tensors for one rank, which the supported releases refuse
    layers:
      exchange:
        args: [[scaled, x1]]
        attrs: {send_shapes: [{list: [32, 32]}, {list: [32, 16]}]}
    expect:
      error: "'send_shapes' size must be equal to attr +'send_rank_ids' size"
  two-inputs-two-ids:
    layers:
      exchange:
        args: [[scaled, x1]]
        attrs:
          send_rank_ids: {list: [0, 1]}
          send_shapes: [{list: [32, 32]}, {list: [32, 16]}]
    expect:
      slices: {w1: [32, 32]}
      collectives: {NeighborExchange: 2}
      max_comm_bytes: 18432  # also [32, 16] out
