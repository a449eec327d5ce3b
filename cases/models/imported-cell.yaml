description: A Cell from Python code, sharded by its own constructor. It needs --allow-import.
tags: [model, import]
matrix:
  dp: [1, 2]
  mp: [2, 4]
  where: [$dp * $mp == 4]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: [8, 16]
layers:
  mlp:
    import: gated_mlp:GatedMlp
    attrs: {hidden: 16, inner: 32, dp: $dp, mp: $mp}
    args: [x]
step: train
expect:
  strategies: {mlp.down.matmul: [[$dp, $mp], [1, $mp]]}
  slices: {mlp.gate.weight: [32 / $mp, 16], mlp.down.weight: [16, 32 / $mp]}
  when:
    # One AllReduce adds the partial sums of `down`. With replicas, three more add the gradients
    # of the three weights.
    - {if: $dp == 1, collectives: {AllReduce: 1}}
    - {if: $dp == 2, collectives: {AllReduce: 4}}
  numerics: true
