# A very small Qwen3, in MindFormers' own format. It names no data set that exists.
run_mode: train
use_parallel: True
use_legacy: False
trainer: {type: CausalLanguageModelingTrainer, model_name: qwen3}
runner_config: {epochs: 1, batch_size: 1}
runner_wrapper: {type: MFTrainOneStepCell, scale_sense: 1.0, use_clip_grad: True}
optimizer: {type: AdamW, betas: [0.9, 0.95], eps: 1.e-8}
lr_schedule: {type: ConstantWarmUpLR, learning_rate: 1.e-4, warmup_ratio: 0, total_steps: -1}
context: {max_device_memory: 58GB, jit_config: {jit_level: O0}}

parallel_config:
  data_parallel: &dp 2
  model_parallel: 2
  pipeline_stage: 1
  micro_batch_num: 1
parallel:
  parallel_mode: 1
  full_batch: False
  dataset_strategy: [[*dp, 1], [*dp, 1], [*dp, 1], [*dp, 1]]

train_dataset: &data
  data_loader:
    type: BlendedMegatronDatasetDataLoader
    datasets_type: GPTDataset
    sizes: [1000, 0, 0]
    config: {seq_length: &length 32, create_attention_mask: False, data_path: ["1", my-corpus]}
train_dataset_task: {type: CausalLanguageModelDataset, dataset_config: *data}

model:
  model_config:
    model_type: qwen3
    architectures: [Qwen3ForCausalLM]
    num_hidden_layers: 2
    offset: 0
    vocab_size: 256
    hidden_size: 64
    intermediate_size: 96
    num_attention_heads: 4
    num_key_value_heads: 2
    head_dim: 16
    seq_length: *length
    max_position_embeddings: *length
    position_embedding_type: rope
    qk_layernorm: True
    use_flash_attention: True
    hidden_dropout: 0.0
    params_dtype: float32
    compute_dtype: bfloat16
