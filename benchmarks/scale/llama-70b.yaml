description: A training step of 80 Llama-sized blocks, 70 billion parameters, on 1,024 devices.
vars:
  blocks: 80
  batch: 128
  seq: 2048
  heads: 64
  hidden: 8192
  inner: 24576
  vocabulary: 128256
  tokens: $batch * $seq
  dp: 128
  mp: 8
parallel: {parallel_mode: semi_auto_parallel, device_num: $dp * $mp}
inputs:
  ids: {shape: [$tokens], dtype: int32}
params:
  table: [$vocabulary, $hidden]
cells:
  heads:
    inputs: [x]
    params: {w: [$hidden, $hidden]}
    layers:
      project: {op: MatMul, args: [x, w], strategy: [[$dp, 1], [1, $mp]]}
      split: {op: Reshape, args: [project, [$batch, $seq, $heads, $hidden / $heads]]}
      turn: {op: Transpose, args: [split, [0, 2, 1, 3]], strategy: [[$dp, 1, $mp, 1]]}
  block:
    inputs: [x]
    params:
      gain1: [$hidden]
      gain2: [$hidden]
      wo: [$hidden, $hidden]
      w_gate: [$hidden, $inner]
      w_up: [$hidden, $inner]
      w_down: [$inner, $hidden]
    layers:
      norm1: {op: RmsNorm, args: [x, gain1], strategy: [[$dp, 1], [1]]}
      q: {cell: heads, args: [norm1.0]}
      k: {cell: heads, args: [norm1.0]}
      v: {cell: heads, args: [norm1.0]}
      attend:
        op: FlashAttentionScore
        attrs: {head_num: $heads, input_layout: BNSD}
        args: [q, k, v, null, null, null, null, null]
        strategy: [[$dp, $mp, 1, 1], [$dp, $mp, 1, 1], [$dp, $mp, 1, 1]]
      turn: {op: Transpose, args: [attend.3, [0, 2, 1, 3]], strategy: [[$dp, $mp, 1, 1]]}
      join: {op: Reshape, args: [turn, [$tokens, $hidden]]}
      out: {op: MatMul, args: [join, wo], strategy: [[$dp, $mp], [$mp, 1]]}
      add1: {op: Add, args: [x, out], strategy: [[$dp, 1], [$dp, 1]]}
      norm2: {op: RmsNorm, args: [add1, gain2], strategy: [[$dp, 1], [1]]}
      gate: {op: MatMul, args: [norm2.0, w_gate], strategy: [[$dp, 1], [1, $mp]]}
      up: {op: MatMul, args: [norm2.0, w_up], strategy: [[$dp, 1], [1, $mp]]}
      act: {op: SiLU, args: [gate], strategy: [[$dp, $mp]]}
      gated: {op: Mul, args: [act, up], strategy: [[$dp, $mp], [$dp, $mp]]}
      down: {op: MatMul, args: [gated, w_down], strategy: [[$dp, $mp], [$mp, 1]]}
      add2: {op: Add, args: [add1, down], strategy: [[$dp, 1], [$dp, 1]]}
layers:
  embed: {op: Gather, args: [table, ids, 0], strategy: [[1, 1], [$dp]]}
  blocks: {cell: block, args: [embed], repeat: $blocks}
  loss: {op: ReduceMean, args: [blocks, [0, 1]], strategy: [[$dp, 1]]}
step: train
expect:
  slices: {blocks.*.w_up: [$hidden, $inner / $mp]}
  collectives:
    - {op: AllReduce, direction: forward, layer: blocks, count: 2 * $blocks}
