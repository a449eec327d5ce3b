description: >-
  Two MindFormers configs, through MindFormers' own Trainer. They need an environment that has
  MindFormers: shardcase run cases/mindformers --allow-import --python ENV
tags: [mindformers]
cases:
  dense:  # data parallel 2, model parallel 2: rank 0 shares the model with rank 1
    mindformers: {config: configs/dense.yaml}
    expect:
      slices:  # weights are [out, in]
        embedding.word_embeddings.weight: [128, 64]
        decoder.layers.0.self_attention.linear_qkv.weight: [64, 64]  # (4 + 2 + 2) heads of 16
        decoder.layers.0.self_attention.linear_proj.weight: [64, 32]
        decoder.layers.0.mlp.linear_fc1.weight: [96, 64]  # the gate and the value
        decoder.layers.0.mlp.linear_fc2.weight: [64, 48]
      collectives:  # each of the two layers adds up its attention and its MLP
        - {op: AllReduce, direction: forward, ranks: [0, 1], dtype: bfloat16, count: 4}
        - {op: AllReduce, direction: forward, layer: "decoder.layers.*.mlp.linear_fc2", count: 2}
  experts:  # each rank holds two of the four experts of its stage's layer
    mindformers: {config: configs/moe.yaml}
    parallel: {global_rank: 0}
    expect:
      slices:  # the experts' matrices lie one below the other
        decoder.layers.0.mlp.experts.weight1: [128, 64]
        decoder.layers.0.mlp.experts.weight2: [64, 64]
        decoder.layers.1.mlp.experts.weight1: null
  too-many-parts:
    mindformers:
      config: configs/dense.yaml
      set: {parallel_config.model_parallel: 3}
    expect: {error: must be a multiple of tensor_model_parallel_size}
