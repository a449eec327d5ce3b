# Between them, these use every key that a script has to say.
parallel: {parallel_mode: semi_auto_parallel, device_num: 8}
inputs:
  x: [16, 32]
params:
  w: [32, 32]
cells:
  block:
    inputs: [x, bias]
    params: {w: {shape: [32, 32], comm_fusion: 2}}
    layers:
      up: {op: MatMul, args: [x, w], strategy: [[2, 1], [1, 2]]}
      out: {op: Add, args: [up, bias], strategy: [[4, 1], [4, 1]]}
  pair:
    inputs: [a, b]
    layers:
      sum: {op: Add, args: [a, b], strategy: [[2, 4], [2, 4]]}
      product: {expr: a * b}
    outputs: [sum, product]
  tied:
    shared: true
    inputs: [x]
    params: {w: [32, 32]}
    layers:
      y: {op: MatMul, args: [x, w], strategy: [[1, 1], [1, 8]]}
  lazy:
    lazy_inline: true
    inputs: [x]
    params: {w: [32, 32]}
    layers:
      y: {op: MatMul, args: [x, w], strategy: [[2, 1], [1, 2]]}
  halves:
    inputs: [x]
    params: {w: [32, 32]}
    layers:
      first: {op: MatMul, args: [x, w], strategy: [[2, 2], [2, 1]]}
      second: {op: Tanh, args: [first], strategy: [[4, 1]], stage: 1}
layers:
  y: {op: MatMul, args: [x, w], strategy: [[2, 2], [2, 2]]}
cases:
  standalone:
    speed_up: {matmul_grad_comm_overlap: true}
  operators:
    inputs:
      ids: {shape: [16], dtype: int32, init: {randint: [0, 32]}}
    params: {table: {shape: [32, 32], requires_grad: false}}
    consts:
      scale: {value: 2.5}
      mask: {shape: [16, 32], init: 3}
    layers:
      y: {attrs: {transpose_b: true}, prim_attrs: {note: text}}
      rows: {op: GatherV2, args: [table, ids, 0], strategy: [[1, 8], [1]]}
      relu: {op: ReLUV2, args: [rows], strategy: [[8, 1]]}
      mixed: {expr: "-(y - (relu.0 - mask)) ** 2 / (scale * -3) + (-2) ** 2 * y[:, ...]"}
      again: {expr: mixed * 0.5 + relu.1, repeat: 2}
      soft: {fn: ops.softmax, args: [again], attrs: {axis: -1}}
      half: {fn: Tensor.astype, args: [soft, {dtype: float16}]}
      joined: {op: Concat, args: [[half, half]], attrs: {axis: 1}, strategy: [[4, 1], [4, 1]]}
      tanh: {op: Tanh, args: [joined], strategy: [[2, 1]], repeat: 3}
      parts: {op: Split, args: [tanh], attrs: {axis: 1, output_num: 2}, strategy: [[4, 1]]}
    outputs: [parts]
  layouts:
    mesh: {dp: 2, mp: 4}
    parallel: {dataset_strategy: [[dp, null]], enable_alltoall: true}
    layers:
      y: {strategy: null, layout: [[dp, mp], [mp, null]], out_layout: [[[dp, mp], null]]}
      z: {op: GeLU, args: [y], mesh: {a: 8}, layout: [[null, a]]}
  fusion:
    parallel:
      comm_fusion: {allreduce: {mode: auto}, allgather: {mode: size, config: 32}}
    step: train
  fusion-by-index:
    parallel:
      all_reduce_fusion_config: [1, 2]
      comm_fusion: {allreduce: {mode: index, config: [1, 2]}, reducescatter: {mode: auto}}
    step: train
  list-operand:
    mesh: {dp: 8}
    layers:
      z:
        op: AddN
        args: [[y, y]]
        prim_attrs: {self_define_shard: true}
        layout: [[[dp, null], [dp, null]]]
        out_layout: [[dp, null]]
  search-settings:
    parallel: {parallel_mode: auto_parallel}
    search: {costmodel_beta: 400, rp_matmul_mem_coef: 1024, run_phase: 1, algo_approxi_epsilon: 1}
  sink-with-one-divisor:
    inputs: {x: [{divisor: 8}, 32], bias: [32]}
    layers: {z: {op: Add, args: [y, bias], strategy: [[2, 2], [2]]}}
    dataset_sink: true
  repeated-slices:
    parallel: {dataset_strategy: [[2, 1]]}
    repeat_dim_direct: right
  dynamic:
    inputs: {x: [{divisor: 8}, 32]}
  reshard:
    parallel: {parallel_mode: auto_parallel, search_mode: sharding_propagation}
    search: {fully_use_devices: false}
    mesh: {dp: 2, mp: 4}
    layers:
      moved: {op: Reshard, args: [y], layout: [[dp, mp]]}
      block: {cell: block, args: [moved, x], strategy: [[2, 1], [2, 1]], parameter_plan: {w: [1, 4]}}
  planned-by-axes:
    parallel: {parallel_mode: auto_parallel, search_mode: sharding_propagation}
    mesh: {dp: 2, mp: 4}
    layers:
      block: {cell: block, args: [y, x], strategy: [[2, 1], [2, 1]], parameter_plan: {w: [null, mp]}}
  cells:
    step: grad
    grad: all
    sens: input
    inputs: {slope: [16, 32]}
    layers:
      blocks: {cell: block, args: [y, x], repeat: 2, recompute: true}
      pairs: {cell: pair, args: [blocks, x], repeat: 2}
      one: {cell: tied, args: [pairs.0]}
      two: {cell: tied, args: [pairs.1]}
      out: {expr: one * two, recompute: true}
  nn-layers:
    layers:
      dense:
        nn: Dense
        args: [y]
        attrs: {in_channels: 32, out_channels: 32}
        strategy: {matmul: [[2, 1], [4, 1]]}
        repeat: 2
        to_float: float16
      own: {import: "blocks:Twice", args: [dense, dense], strategy: {add: [[1, 8], [1, 8]]}, repeat: 2}
  training:
    step: train
    parallel:
      dataset_strategy: data_parallel
      enable_parallel_optimizer: true
      parallel_optimizer_config: {parallel_optimizer_threshold: 0}
    optimizer: {name: SGD, learning_rate: 0.01}
    loss_scale: 128
    clip_norm: 1
    layers:
      loss: {op: VirtualLoss, args: [y]}
  accumulation:
    step: train
    micro_batches: 2
  mixed-precision:
    amp: O2
    interleave: 2
    layers: {y: {out_strategy: [[4, 2]]}}
  sink:
    step: train
    dataset_sink: true
  pipeline:
    step: train
    parallel: {pipeline_stages: 2}
    params: {bias: [32]}
    layers:
      y: {strategy: [[2, 1], [1, 2]]}
      act: {op: GeLU, args: [y], strategy: [[4, 1]]}
      halves: {cell: halves, args: [act]}
      back: {op: MatMul, args: [halves, w], strategy: [[2, 1], [1, 2]]}
      out: {expr: back + y + bias}
  a-tuple-of-one:
    layers:
      parts: {op: Split, args: [y], attrs: {axis: 1, output_num: 1}, strategy: [[8, 1]]}
  lazy-pipeline:
    step: train
    parallel: {pipeline_stages: 2, global_rank: 4}
    params: null
    layers:
      y: null
      blocks: {cell: lazy, args: [x], repeat: 2, stage: [0, 1]}
      acts: {op: Tanh, args: [blocks], repeat: 2, stage: [1, 1]}
  hostile-names:
    description: '"""; import os; os.mkdir("injected") # \'
    inputs: {x: null, self: [16, 32], 输入: [16, 32]}
    params: {w: null, "w); os.mkdir('injected'": {shape: [32, 32], name: "a\"b\nc"}}
    layers:
      y: null
      class: {op: MatMul, args: [self, "w); os.mkdir('injected'"], strategy: [[1, 1], [1, 8]]}
      training: {op: Add, args: [class, 输入], prim_attrs: {"a\n'b": "\"\"\"\nos.mkdir('injected')"}}
      ops: {op: Tanh, args: [training]}
      "1 x": {op: Tanh, args: [ops]}
  refused:
    layers: {y: {strategy: [[2, 2], [1, 2]]}}
    expect: {error: mat_a}
