# The small Qwen3 with four experts in each layer, on two stages.
base_config: dense.yaml
parallel_config:
  model_parallel: 1
  expert_parallel: 2
  pipeline_stage: 2
  micro_batch_num: 2
model:
  model_config:
    model_type: qwen3_moe
    architectures: [Qwen3MoeForCausalLM]
    num_experts: 4
    num_experts_per_tok: 2
    moe_intermediate_size: 32
    moe_grouped_gemm: True
    moe_router_pre_softmax: True
    hidden_act: silu
    gated_linear_unit: True
    routed_scaling_factor: 1.0
