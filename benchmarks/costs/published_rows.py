"""Figures that others measured on Ascend devices, and the configs that they were measured with."""

from dataclasses import dataclass, field

MODEL, SIZES = "model.model_config", "parallel_config"

# The folders that the configs are in: which repository, at which commit, and which parts of it.
COPIES = {
    "old": ("mindformers", "5b25f6558", ["mindformers", "research/deepseek3", "configs"]),
    "1.7": ("mindformers", "v1.7.0", ["research/llama3_1"]),
    "1.9": ("mindformers", "v1.9.0", ["research/telechat2", "configs/glm4", "configs/qwen3"]),
    "2.7": ("mindspore", "a05ce588", ["tests/st/networks/llm_parallel_feature/deepseekv3"]),
}
DEEPSEEK_CONFIG = "2.7/tests/st/networks/llm_parallel_feature/deepseekv3/pretrain_deepseek3.yaml"
DEEPSEEK_CODE = "old/research/deepseek3"


@dataclass(frozen=True)
class Row:
    config: str
    settings: dict = field(default_factory=dict)
    speed_up: dict | None = None
    """What its parallel_speed_up.json holds."""
    measured_mib: int | None = None
    """The highest peak among the ranks, with fragments."""
    ceilings_mib: tuple[int, ...] = ()
    """For each stage, what the dry run's peak with fragments must stay below."""
    throughput: int | None = None
    """Tokens a second and device."""
    tokens: int | None = None
    """Tokens a step and device."""
    needs_old_mindformers: bool = False


def qwen3(ceilings, dp, mp, batch=1, recompute=False, speed_up=None, **more):
    """tests/st/networks/llm_parallel_feature/test_qwen3_dryrun.py, in MindSpore's main branch."""
    stages, chunks = len(ceilings), more.get("chunks", 1)
    settings = {
        f"{MODEL}.num_hidden_layers": more.get("layers", 4),
        f"{MODEL}.offset": 0,
        f"{SIZES}.data_parallel": dp,
        f"{SIZES}.model_parallel": mp,
        f"{SIZES}.context_parallel": more.get("cp", 1),
        f"{SIZES}.pipeline_stage": stages,
        f"{SIZES}.micro_batch_num": more.get("micro_batches", 1),
        f"{SIZES}.vocab_emb_dp": more.get("vocab_emb_dp", True),
        "parallel.full_batch": True,
        "parallel.dataset_strategy": "full_batch",
        "parallel.enable_parallel_optimizer": more.get("parallel_optimizer", True),
        "runner_config.batch_size": batch,
        "runner_config.gradient_accumulation_steps": more.get("accumulation", 1),
        # The test replaces `recompute: True` wherever it stands.
        "recompute_config.recompute": recompute,
        "recompute_config.parallel_optimizer_comm_recompute": recompute,
        "recompute_config.mp_comm_recompute": recompute,
        "recompute_config.select_recompute": more.get("select_recompute", False),
    }
    if chunks > 1:
        schedule = {"pipeline_interleave": True, "pipeline_scheduler": "1f1b"}
        settings |= {f"{MODEL}.pp_interleave_num": chunks, "parallel.pipeline_config": schedule}
    config = "1.9/configs/qwen3/pretrain_qwen3_32b_4k.yaml"
    return Row(config, settings, speed_up or {}, ceilings_mib=ceilings)


def deepseek(measured, overlapped, **settings):
    """test_deepseekv3_pretrain.py, beside DEEPSEEK_CONFIG."""
    config = f"{DEEPSEEK_CODE}/pretrain_deepseek3.yaml"
    speed_up = {"matmul_grad_comm_overlap": True, "pp_1f1b_overlap": overlapped}
    return Row(config, settings, speed_up, measured_mib=measured, needs_old_mindformers=True)


def llama2_13b(name, throughput, recompute=None):
    """MindFormers' performance guide. It names no config, nor the pipelines' batch size.

    The model card of MindFormers 1.1 gives 1,883 for this config, and the guide starts at 1,860.
    A second row has a quarter of the layers and of the micro-batches. It only shows the order.
    """
    config, rows = "old/configs/llama2/pretrain_llama2_13b.yaml", {}
    for suffix, divisor in (("", 1), ("-quarter", 4)):
        # MindFormers 1.9 lacks the config's optimizer.
        settings = {f"{MODEL}.num_layers": 40 // divisor, "optimizer": {"type": "AdamW"}}
        tokens = 4096 * 2
        if recompute:
            settings |= {f"{SIZES}.pipeline_stage": 2, f"{SIZES}.micro_batch_num": 128 // divisor}
            settings["runner_config.batch_size"], tokens = 1, 4096 * 128 // divisor // 2
        if isinstance(recompute, list):
            settings["recompute_config.recompute"] = [count // divisor for count in recompute]
            settings["recompute_config.select_recompute"] = ACTIVATION
        published = throughput if divisor == 1 else None
        rows[name + suffix] = Row(config, settings, throughput=published, tokens=tokens)
    return rows


OVERLAPS = {"enable_grad_comm_opt": True, "enable_opt_shard_comm_opt": True}
ACTIVATION = [
    rf"feed_forward\.{n}" for n in ("mul", r"w1\.activation", r"w1\.reshape", r"w2\.reshape")
]

ROWS = {
    "deepseek-3-layers": deepseek(2614, "MorphAllGather,MorphReduceScatter"),
    "deepseek-1-layer": deepseek(
        2182,
        "AlltoAllV,AlltoAll",
        **{f"{MODEL}.num_layers": 1, f"{MODEL}.pp_interleave_num": 1},
        **{"moe_config.use_gmm": False, "moe_config.first_k_dense_replace": 0},
    ),
    "qwen3-dp2-mp4": qwen3(
        (41384,),
        2,
        4,
        batch=4,
        parallel_optimizer=False,
        vocab_emb_dp=False,
        speed_up={"matmul_grad_comm_overlap": True},
    ),
    "qwen3-accumulation": qwen3((26426,), 2, 4, accumulation=4),
    "qwen3-interleaved": qwen3((20499, 27439), 2, 4, batch=2, micro_batches=2, chunks=4, layers=8),
    "qwen3-context": qwen3(
        (52719, 60558),
        2,
        1,
        cp=4,
        micro_batches=4,
        chunks=2,
        select_recompute=True,
        parallel_optimizer=False,
        speed_up=OVERLAPS,
    ),
    "qwen3-dp4-mp4": qwen3(
        (15132,), 4, 4, batch=2, recompute=True, vocab_emb_dp=False, speed_up=OVERLAPS
    ),
    "qwen3-dp8": qwen3((61422,), 8, 1, batch=2),
    # The model cards of MindFormers.
    "llama3.1-8b": Row(
        "1.7/research/llama3_1/llama3_1_8b/finetune_llama3_1_8b.yaml", throughput=2703, tokens=8192
    ),
    "telechat2-7b": Row(
        "1.9/research/telechat2/telechat2-7b/finetune_telechat_7b.yaml",
        throughput=2950,
        tokens=8192,
    ),
    "telechat2-35b": Row(
        "1.9/research/telechat2/telechat2-35b/finetune_telechat_35b.yaml",
        throughput=516,
        tokens=8192 * 32 // 16,
    ),
    "glm4-9b": Row(
        "1.9/configs/glm4/finetune_glm4_9b.yaml", throughput=2339, tokens=8192 * 64 // 4
    ),
    **llama2_13b("llama2-13b-dp8", 1860),
    **llama2_13b("llama2-13b-pp2", 2136, recompute=True),
    **llama2_13b("llama2-13b-pp2-13-5", 2353, recompute=[13, 5]),
    **llama2_13b("llama2-13b-pp2-4-0", 2562, recompute=[4, 0]),
}
