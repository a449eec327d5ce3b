"""Starts MindFormers' own Trainer as its `run_mindformer.py` does, but with no data or weights."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from mindspore.nn.utils import no_init_parameters

from shardcase.engine.subjects.mindformers.release import import_mindformers
from shardcase.engine.subjects.mindformers.zeros import zeros_for
from shardcase.program.user_code import MindFormersConfig
from shardcase.protocol.dotted_paths import set_value_at, value_at

# These read or write files, tie the process to cores, or act between steps. None changes the step.
_LEFT_OUT = (
    "auto_trans_ckpt",
    "auto_tune",
    "callbacks",
    "checkpoint",
    "context.affinity_config",
    "context.affinity_cpu_list",
    "context.save_graphs",
    "context.save_graphs_path",
    "data_skip_steps",
    "do_eval",
    "load_checkpoint",
    "model.model_config.checkpoint_name_or_path",
    "monitor_config.dump_path",
    "only_save_strategy",
    "output_dir",
    "parallel.group_ckpt_save_file",
    "parallel.strategy_ckpt_config.save_file",
    "profile",
    "push_to_hub",
    "remote_save_url",
    "resume_training",
    "src_strategy_path_or_dir",
    "tensorboard",
)
_LEFT_OUT_IF_EMPTY = (
    "context.ascend_config.parallel_speed_up_json_path",
    "context.max_device_memory",
)


def train(code: MindFormersConfig) -> None:
    """Call it as one rank, in a scratch folder: MindFormers writes into the current one."""
    import_mindformers()
    from mindformers.core.context import build_context
    from mindformers.trainer import Trainer

    config = _load(code)
    build_context(config)
    with no_init_parameters():
        # For a line of its log, it would ask the name server for this machine's address.
        with mock.patch("socket.gethostbyname", return_value="127.0.0.1"):
            trainer = Trainer(config)
        task = trainer.trainer
        task.create_dataset = lambda **_: zeros_for(task.config)
        trainer.train()


def _load(code: MindFormersConfig) -> Any:
    from mindformers.tools.register import MindFormerConfig

    from shardcase.engine.subjects.mindformers.known_keys import check_paths

    data = dict(MindFormerConfig._file2dict(code.file))
    for path, value in code.overrides.items():
        set_value_at(data, path, _as_yaml(value))
    check_paths(code.file, code.overrides, _offer_own_code(code, data))
    for path in (*_LEFT_OUT, *(path for path in _LEFT_OUT_IF_EMPTY if not value_at(data, path))):
        section, _, key = path.rpartition(".")
        if isinstance(holder := value_at(data, section) if section else data, dict):
            holder.pop(key, None)
    if folder := data.get("pretrained_model_dir"):
        data["pretrained_model_dir"] = _without_weights(Path(folder))
    # As keywords, the values get MindFormers' checks and defaults, like those of a file.
    empty = Path("empty.yaml")
    empty.write_text("{}")
    return MindFormerConfig(str(empty), **data)


def _as_yaml(value: Any) -> Any:
    """A job's lists arrive as tuples, which MindFormers treats differently."""
    if isinstance(value, dict):
        return {key: _as_yaml(item) for key, item in value.items()}
    return [_as_yaml(item) for item in value] if isinstance(value, tuple | list) else value


def _without_weights(model_folder: Path) -> str:
    """MindFormers would load, and convert, any weights that it finds beside config.json."""
    folder = Path("model").absolute()
    folder.mkdir(exist_ok=True)
    shutil.copyfile(model_folder / "config.json", folder / "config.json")
    return str(folder)


def _offer_own_code(code: MindFormersConfig, data: dict[str, Any]) -> Path | None:
    """Finds the folder of the modules under `auto_register`, in place of `--register_path`."""
    modules = [f"{name.partition('.')[0]}.py" for name in _registered(data)]
    if not modules:
        return None
    folders = (Path(code.folder), *Path(code.file).parents[:4])
    folder = max(folders, key=lambda each: sum((each / name).is_file() for name in modules))
    os.environ["REGISTER_PATH"] = str(folder)
    # The models in MindFormers' repository import each other as `research.NAME`.
    sys.path += [str(folder), *(str(p.parent) for p in folder.parents if p.name == "research")]
    return folder


def _registered(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        if isinstance(name := value.get("auto_register"), str):
            yield name
        for item in value.values():
            yield from _registered(item)
