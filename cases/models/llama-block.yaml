description: >-
  A Llama block (RMSNorm, rotary attention, SwiGLU) under data, tensor and sequence parallelism.
  Activations are [tokens, hidden]; attention is split by heads, the MLP by its inner width.
tags: [model, llm]
vars:
  batch: 4
  seq: 16
  heads: 4
  head: 16
  hidden: $heads * $head
  inner: 128
  tokens: $batch * $seq
  dp: 2
  mp: 4
  rows: $dp  # how the tokens are split between the two halves of the block
parallel: {parallel_mode: semi_auto_parallel, device_num: $dp * $mp}
inputs:
  x: [$tokens, $hidden]
consts:
  cos: {shape: [1, 1, $seq, $head], init: {uniform: [-1, 1]}}
  sin: {shape: [1, 1, $seq, $head], init: {uniform: [-1, 1]}}
cells:
  heads:  # one of the query, key and value projections, as [batch, head, position, width]
    inputs: [x]
    params: {w: [$hidden, $hidden]}
    layers:
      project: {op: MatMul, args: [x, w], strategy: [[$dp, 1], [1, $mp]]}
      split: {op: Reshape, args: [project, [$batch, $seq, $heads, $head]]}
      turn: {op: Transpose, args: [split, [0, 2, 1, 3]], strategy: [[$dp, 1, $mp, 1]]}
  attention:
    inputs: [x, cos, sin]
    params:
      gain: {shape: [$hidden], init: {uniform: [0.5, 1.5]}}
      wo: [$hidden, $hidden]
    layers:
      norm: {op: RmsNorm, args: [x, gain], strategy: [[$rows, 1], [1]]}
      q: {cell: heads, args: [norm.0]}
      k: {cell: heads, args: [norm.0]}
      v: {cell: heads, args: [norm.0]}
      q_turned: &rotary
        op: RotaryPositionEmbedding
        args: [q, cos, sin, 0]
        strategy: [[$dp, $mp, 1, 1], [1, 1, 1, 1], [1, 1, 1, 1]]
      k_turned: {<<: *rotary, args: [k, cos, sin, 0]}
      attend:
        op: FlashAttentionScore
        attrs: {head_num: $heads, input_layout: BNSD, scale_value: 0.25}
        args: [q_turned, k_turned, v, null, null, null, null, null]
        strategy: [[$dp, $mp, 1, 1], [$dp, $mp, 1, 1], [$dp, $mp, 1, 1]]
      turn: {op: Transpose, args: [attend.3, [0, 2, 1, 3]], strategy: [[$dp, $mp, 1, 1]]}
      join: {op: Reshape, args: [turn, [$tokens, $hidden]]}
      out:
        op: MatMul
        args: [join, wo]
        strategy: [[$dp, $mp], [$mp, 1]]
        out_strategy: [[$rows, 1]]
      residual: {op: Add, args: [x, out], strategy: [[$rows, 1], [$rows, 1]]}
  mlp:
    inputs: [x]
    params:
      gain: {shape: [$hidden], init: {uniform: [0.5, 1.5]}}
      w_up: [$hidden, 2 * $inner]
      w_down: [$inner, $hidden]
    layers:
      norm: {op: RmsNorm, args: [x, gain], strategy: [[$rows, 1], [1]]}
      up: {op: MatMul, args: [norm.0, w_up], strategy: [[$dp, 1], [1, $mp]]}
      pairs: {op: Reshape, args: [up, [$tokens, $inner, 2]]}  # each gate is next to its value
      gated: {op: Swiglu, args: [pairs, -1], strategy: [[$dp, $mp, 1]]}
      flat: {op: Reshape, args: [gated, [$tokens, $inner]]}
      down:
        op: MatMul
        args: [flat, w_down]
        strategy: [[$dp, $mp], [$mp, 1]]
        out_strategy: [[$rows, 1]]
      residual: {op: Add, args: [x, down], strategy: [[$rows, 1], [$rows, 1]]}
layers:
  attention: {cell: attention, args: [x, cos, sin]}
  mlp: {cell: mlp, args: [attention]}
  # Nonlinear, so that the gradient that enters the block differs from element to element.
  loss: {op: Square, args: [mlp], strategy: [[$rows, 1]]}
step: train
cases:
  data:
    vars: {dp: 4, mp: 1}
    expect:
      slices: {mlp.w_up: [64, 256]}
      # One AllReduce for the gradient of each of the eight parameters, and nothing else.
      collectives: {AllReduce: 8}
      numerics: true
  tensor:
    expect:
      slices: &slices
        attention.*.w: [64, 16]
        attention.wo: [16, 64]
        mlp.w_up: [64, 64]
        mlp.w_down: [32, 64]
      collectives:
        # Each half ends in a row-split MatMul, whose partial sums are added in the group of mp.
        - {direction: forward, count: 2}
        - {op: AllReduce, direction: forward, layer: attention.out, ranks: [0, 1, 2, 3], count: 1}
        - {op: AllReduce, direction: forward, layer: mlp.down, ranks: [0, 1, 2, 3], count: 1}
        # The split weights' gradients are added in the group of dp.
        - {op: AllReduce, direction: backward, ranks: [0, 4], count: 6}
      numerics: true
  sequence:
    vars: {rows: $dp * $mp}
    expect:
      slices: *slices
      collectives:
        # A ReduceScatter replaces each AllReduce, and an AllGather comes before the next half.
        - {op: AllReduce, direction: forward, count: 0}
        - {op: ReduceScatter, direction: forward, ranks: [0, 1, 2, 3], count: 2}
        - {op: AllGather, direction: forward, ranks: [0, 1, 2, 3], count: 2}
        - {op: AllReduce, direction: backward, ranks: [0, 4], count: 6}
      numerics: true
