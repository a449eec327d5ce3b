"""Which of the training configs in MindFormers' wheel get a plan for rank 0.

At full size a config is unchanged, and takes 1 to 5 minutes. Some configs take their sizes from a
Hugging Face config.json, which the wheel lacks. They get one with the sizes of the same model's
pretraining config, and that is said in their row.
"""

import json
import shutil
import tempfile
from pathlib import Path

import yaml
from measuring import MODEL, QWEN3, arguments, copy_configs, cut_to, shardcase

DEEPSEEK = "configs/deepseek3/pretrain_deepseek3_671b.yaml"
QWEN3_MOE = "configs/qwen3_moe/pretrain_qwen3_30b_a3b_4k.yaml"
# By a part of a config's name, the config that has the sizes of its model.
SIZES_FROM = {"deepseek3": DEEPSEEK, "_moe_": QWEN3_MOE, "": QWEN3}
# The other keys of a `model_config` are MindFormers' own, so no config.json would have them.
HUGGING_FACE_KEYS = (
    *("architectures", "model_type", "vocab_size", "hidden_size", "intermediate_size", "head_dim"),
    *("num_hidden_layers", "num_attention_heads", "num_key_value_heads", "max_position_embeddings"),
    *("moe_intermediate_size", "num_experts", "num_experts_per_tok", "n_group", "topk_group"),
    *("num_nextn_predict_layers", "tie_word_embeddings"),
)


def settings_for(name, config, folder, cut):
    settings = {}
    if config.get("pretrained_model_dir"):
        source = next(path for part, path in SIZES_FROM.items() if part in name)
        sizes = yaml.safe_load(Path(folder, source).read_text())["model"]["model_config"]
        sizes = {key: value for key, value in sizes.items() if key in HUGGING_FACE_KEYS}
        Path(folder, "model").mkdir(exist_ok=True)
        Path(folder, "model/config.json").write_text(json.dumps(sizes))
        settings["pretrained_model_dir"] = "model"
    if cut:
        chunks = config["model"]["model_config"].get("pp_interleave_num", 1)
        settings |= cut_to(chunks * config["parallel_config"]["pipeline_stage"])
        model = config["model"]["model_config"]
        if "num_layers" in model:
            settings[f"{MODEL}.num_layers"] = settings.pop(f"{MODEL}.num_hidden_layers")
    return settings


def main():
    parser = arguments(__doc__)
    parser.add_argument("names", nargs="*", help="only the configs with one of these in their name")
    parser.add_argument("--cut", action="store_true", help="one layer for each stage and chunk")
    parser.add_argument("--keep", type=Path, help="a folder for the JSON reports")
    args = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as folder:
        copy_configs(args.python, folder)
        files = sorted(Path(folder).glob("configs/*/*.yaml"))
        files = [file for name in args.names or [""] for file in files if name in file.name]
        for file in files:
            config = yaml.safe_load(file.read_text())
            if config.get("run_mode") in ("train", "finetune") and config.get("use_parallel"):
                print(row(file, config, folder, args), flush=True)


def row(file, config, folder, args):
    settings = settings_for(file.name, config, folder, args.cut)
    case = {"mindformers": {"config": str(file), "set": settings}, "parallel": {"global_rank": 0}}
    usage, report = shardcase("run", args.python, folder, case, "--no-cache", "--timeout", 36000)
    if args.keep:
        shutil.copyfile(Path(folder, "report.json"), args.keep / f"{file.stem}.json")
    (result,) = report["cases"]
    notes = ["cut"] * args.cut + ["our config.json"] * ("pretrained_model_dir" in settings)
    start = f"{file.stem} ({', '.join(notes) or 'unchanged'}): {usage.cpu_seconds:.0f} CPU s,"
    start += f" {usage.gigabytes:.1f} GB, {result['outcome']}"
    if not result["plans"]:
        return f"{start}, NO PLAN: {json.dumps(result['problems'][:1])}"
    (plan,) = result["plans"]
    peak = plan["memory"]["peak"]
    estimate = f"{peak / 2**30:.1f} GiB" if peak else "unknown"
    return f"{start}, {len(plan['collectives'])} collectives, estimated peak {estimate}"


if __name__ == "__main__":
    main()
