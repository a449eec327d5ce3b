description: Qwen3-32B in 12 layouts. A step takes one sequence for every two devices.
vars:
  dp: $devices / $tp / $pp
  micro: $tp * $pp / 2
mindformers:
  config: configs/qwen3/pretrain_qwen3_32b_4k.yaml
  set:
    parallel_config.data_parallel: $dp
    parallel_config.model_parallel: $tp
    parallel_config.pipeline_stage: $pp
    parallel_config.micro_batch_num: $micro
    runner_config.gradient_accumulation_steps: $micro  # it counts where there is no pipeline
    parallel.enable_parallel_optimizer: true
    model.model_config.offset: 0
    context.ascend_config.parallel_speed_up_json_path: null  # MindFormers' wheel lacks the file
matrix:
  devices: [16, 64]
  tp: [2, 4, 8]
  pp: [1, 2, 4, 8]
  where: $tp * $pp == 8 or $tp * $pp == 16
