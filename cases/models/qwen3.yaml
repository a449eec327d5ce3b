description: >-
  A whole LLM like Qwen3: an embedding, blocks with grouped-query attention and SwiGLU, and a loss
  that is split over the vocabulary. It takes data (dp), context (cp), tensor (tp) and pipeline (pp)
  parallelism. Activations are [batch, position, hidden]. Set the sizes to those of your own model.
tags: [model, llm]
vars:
  depth: 1
  vocabulary: 96
  hidden: 32
  inner: 48
  heads: 8
  groups: 4  # heads of the keys and values
  head: 8
  seq: 16
  batch: 2  # of one micro-batch, on all data-parallel ranks together
  micro: 2
  dp: 1
  cp: 1
  tp: 1
  pp: 1
  whole: [$dp, $cp, 1]  # an activation that every rank of a tp group has
  split: [$dp, $cp, $tp]
  by_head: [$dp, $cp, $tp, 1]
parallel:
  parallel_mode: semi_auto_parallel
  device_num: $dp * $cp * $tp * $pp
  pipeline_stages: $pp
  full_batch: true
inputs:
  ids: {shape: [$micro * $batch, $seq], dtype: int32, init: {randint: [0, $vocabulary]}}
  labels: {shape: [$micro * $batch, $seq, 1], dtype: int64, init: {randint: [0, $vocabulary]}}
cells:
  embedding:  # each rank looks up its own rows, and the results are added
    inputs: [ids]
    params: {table: {shape: [$vocabulary, $hidden], init: {normal: 1}}}
    layers:
      tokens: {op: Reshape, args: [ids, [$batch * $seq, 1]]}
      look_up:
        op: Gather
        args: [table, tokens, 0]
        strategy: [[$tp, 1], [$dp * $cp, 1]]
        out_strategy: [[$dp * $cp, 1, 1]]
      rows: {op: Reshape, args: [look_up, [$batch, $seq, $hidden]]}
  norm:
    inputs: [x]
    params: {gain: {shape: [$hidden], init: {uniform: [0.5, 1.5]}}}
    layers:
      rms: {op: RmsNorm, args: [x, gain], strategy: [$whole, [1]]}
    outputs: [rms.0]
  projection:  # to `count` heads, as [batch, position, head, width]
    inputs: [x]
    params: {w: [$hidden, $count * $head]}
    layers:
      project: {op: BatchMatMul, args: [x, w], strategy: [$whole, [1, $tp]]}
      heads: {op: Reshape, args: [project, [$batch, $seq, $count, $head]]}
  rotated:  # Qwen3 normalises each head of the queries and keys before it rotates them
    inputs: [x, cos, sin]
    params: {gain: {shape: [$head], init: {uniform: [0.5, 1.5]}}}
    layers:
      heads: {cell: projection, args: [x]}
      norm: {op: RmsNorm, args: [heads, gain], strategy: [$by_head, [1]]}
      rotate:
        op: RotaryPositionEmbedding
        args: [norm.0, cos, sin, 0]
        strategy: [$by_head, [1, $cp, 1, 1], [1, $cp, 1, 1]]
  attention:
    inputs: [x]
    params: {w: [$heads * $head, $hidden]}
    consts:
      cos: {shape: [1, $seq, 1, $head], init: {uniform: [-1, 1]}}
      sin: {shape: [1, $seq, 1, $head], init: {uniform: [-1, 1]}}
      ones: {shape: [$seq, $seq], dtype: uint8, init: ones}
    layers:
      norm: {cell: norm, args: [x]}
      q: {cell: rotated, args: [norm, cos, sin], vars: {count: $heads}}
      k: {cell: rotated, args: [norm, cos, sin], vars: {count: $groups}}
      v: {cell: projection, args: [norm], vars: {count: $groups}}
      future: {op: Triu, attrs: {diagonal: 1}, args: [ones], strategy: [[1, 1]]}
      attend:  # each rank has its own positions of the queries, and all of the keys and values
        op: FlashAttentionScore
        attrs: {head_num: $heads, input_layout: BSND, scale_value: 0.35}
        args: [q, k, v, null, null, null, future, null]
        strategy: [$by_head, [$dp, 1, $tp, 1], [$dp, 1, $tp, 1], [$cp, 1]]
      join: {op: Reshape, args: [attend.3, [$batch, $seq, $heads * $head]]}
      out: {op: BatchMatMul, args: [join, w], strategy: [$split, [$tp, 1]]}
      residual: {op: Add, args: [x, out], strategy: [$whole, $whole]}
  mlp:
    inputs: [x]
    params: {w_up: [$hidden, 2 * $inner], w_down: [$inner, $hidden]}
    layers:
      norm: {cell: norm, args: [x]}
      up: {op: BatchMatMul, args: [norm, w_up], strategy: [$whole, [1, $tp]]}
      pairs: {op: Reshape, args: [up, [$batch, $seq, $inner, 2]]}  # each gate is next to its value
      gated: {op: Swiglu, args: [pairs, -1], strategy: [$by_head]}
      flat: {op: Reshape, args: [gated, [$batch, $seq, $inner]]}
      down: {op: BatchMatMul, args: [flat, w_down], strategy: [$split, [$tp, 1]]}
      residual: {op: Add, args: [x, down], strategy: [$whole, $whole]}
  block:
    inputs: [x]
    layers:
      attention: {cell: attention, args: [x]}
      mlp: {cell: mlp, args: [attention]}
  loss:  # cross entropy. The logits stay split: only three numbers for each token are exchanged.
    inputs: [x, labels]
    params: {w: [$hidden, $vocabulary]}
    layers:
      norm: {cell: norm, args: [x]}
      logits: {op: BatchMatMul, args: [norm, w], strategy: [$whole, [1, $tp]]}
      largest: {op: ReduceMax, attrs: {keep_dims: true}, args: [logits, -1], strategy: [$split]}
      fixed: {op: StopGradient, args: [largest]}
      shifted: {op: Sub, args: [logits, fixed], strategy: [$split, $whole]}
      exp: {op: Exp, args: [shifted], strategy: [$split]}
      total: {op: ReduceSum, attrs: {keep_dims: true}, args: [exp, -1], strategy: [$split]}
      log: {op: Log, args: [total], strategy: [$whole]}
      words: {op: Range, args: [0, $vocabulary, 1]}
      other: {op: NotEqual, args: [labels, words], strategy: [$whole, [$tp]]}
      picked: {op: MaskedFill, args: [shifted, other, 0.0], strategy: [$split, $split]}
      right: {op: ReduceSum, attrs: {keep_dims: true}, args: [picked, -1], strategy: [$split]}
      each: {op: Sub, args: [log, right], strategy: [$whole, $whole]}
      mean: {op: ReduceMean, args: [each], strategy: [$whole]}
layers:
  embedding: {cell: embedding, args: [ids]}
  blocks: {cell: block, args: [embedding], repeat: $depth, stage: spread}
  loss: {cell: loss, args: [blocks, labels]}
step: train
micro_batches: $micro
clip_norm: 1.0
optimizer: {name: AdamWeightDecay, learning_rate: 0.001}
cases:
  data-context-tensor:  # rank 0 shares tp with rank 1, cp with rank 2 and dp with rank 4
    vars: {dp: 2, cp: 2, tp: 2, micro: 1}
    micro_batches: null  # MindSpore accumulates gradients only over two or more
    expect:
      slices:
        embedding.table: [48, 32]
        blocks.0.attention.q.heads.w: [32, 32]
        blocks.0.attention.k.heads.w: [32, 16]
        blocks.0.attention.v.w: [32, 16]
        blocks.0.attention.w: [32, 32]
        blocks.0.mlp.w_up: [32, 48]
        blocks.0.mlp.w_down: [24, 32]
        loss.w: [32, 48]
      collectives:
        # Partial sums: the embedding, the two halves of the block, and three numbers of the loss.
        - {op: AllReduce, direction: forward, ranks: [0, 1], count: 6}
        # The keys and the values are gathered over the positions, and nothing else is gathered.
        - {op: AllGather, direction: forward, ranks: [0, 2], count: 2}
        - {op: AllGather, direction: forward, count: 2}
        # The mean over all tokens.
        - {op: AllReduce, layer: loss.mean, direction: forward, ranks: [0, 2, 4, 6], count: 1}
  pipeline:  # the first stage takes the block that is left over
    vars: {pp: 2, tp: 2, depth: 3}
    lazy_inline: true  # compile one micro-batch, and not each
    expect:
      ranks:
        0:
          slices: {embedding.table: [48, 32], blocks.1.mlp.w_up: [32, 48], blocks.2.*: null}
          collectives:
            - {op: Send, direction: forward, ranks: [0, 2], count: 2}
            # For each of two micro-batches: the embedding, and the two halves of two blocks.
            - {op: AllReduce, direction: forward, layer: embedding.*, ranks: [0, 1], count: 2}
            - {op: AllReduce, direction: forward, layer: blocks.*, ranks: [0, 1], count: 8}
        2:
          slices: {blocks.1.*: null, blocks.2.mlp.w_up: [32, 48], loss.w: [32, 48]}
          collectives:
            - {op: Receive, direction: forward, ranks: [0, 2], count: 2}
            - {op: AllReduce, direction: forward, layer: blocks.*, ranks: [2, 3], count: 4}
