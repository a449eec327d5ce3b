"""Finds the line of a config that MindFormers' exception is about.

MindFormers alone decides what is wrong. The rules here only explain, above its own words.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from shardcase.case.findings import Unreadable
from shardcase.case.mindformers.settings import MODEL, PARALLEL_SIZES, SPEED_UP, ConfigValues
from shardcase.problem import Problem
from shardcase.protocol.code_jobs import Raised
from shardcase.words import counted, listed, written

if TYPE_CHECKING:
    from shardcase.case.case import Case

# MindFormers' messages use its inner names for many keys.
_KEYS_BY_INNER_NAME = {
    "context_parallel_size": "context_parallel",
    "data_parallel_size": "data_parallel",
    "expert_model_parallel_size": "expert_parallel",
    "ffn_hidden_size": "intermediate_size",
    "kv_channels": "head_dim",
    "num_layers": "num_hidden_layers",
    "num_moe_experts": "num_experts",
    "num_query_groups": "num_key_value_heads",
    "pipeline_model_parallel_size": "pipeline_stage",
    "pipeline_stages": "pipeline_stage",
    "sequence_parallel": "use_seq_parallel",
    "sequence parallelism": "use_seq_parallel",
    "tensor_model_parallel_size": "model_parallel",
    "tensor_parallel_size": "model_parallel",
    "virtual_pipeline_model_parallel_size": "pp_interleave_num",
}
# A plain word such as `model` is taken for a key only between quotes.
_NAME = re.compile(r"sequence parallelism|\w+_\w+|(?<=[`'\"])\w+(?=[`'\"])|(?<=key: )\w+")
_HEADS = ("num_attention_heads", "num_heads", "num_key_value_heads", "n_kv_heads")


def explain_exception(case: "Case", raised: Raised) -> Problem:
    words = raised.exception.strip().splitlines()
    details = (f"MindFormers: {words[0]}", *words[1:6])
    try:
        values = ConfigValues.of_case(case)
    except Unreadable:  # the file has changed since the case was read
        return Problem("MindFormers rejects the config", details=details)
    for rule in (rule for pattern, rule in _RULES if re.search(pattern, raised.exception)):
        with suppress(TypeError, ValueError):  # a value that the rule reads has a wrong type
            if problem := rule(values, case.program.device_num):
                return replace(problem, details=details)
    if path := _path_named_in(raised.exception, values):
        message = f"MindFormers rejects the config at `{path}`"
        return Problem(message, values.place(path), details=details)
    message = "MindFormers stopped with an exception that names no key of the config"
    return Problem(message, values.file.place(""), details=(*details, *raised.traceback[-6:]))


def wrong_product(values: ConfigValues, device_num: int) -> Problem:
    sizes = " * ".join(f"`{name}` {values.size(name)}" for name in PARALLEL_SIZES)
    message = f"{sizes} is {values.devices}, and the case has {counted(device_num, 'device')}"
    paths = [f"parallel_config.{name}" for name in PARALLEL_SIZES]
    path = next(filter(values.setting_of, paths), "parallel_config")
    fix = f"change the sizes, or use {counted(values.devices, 'device')}"
    return Problem(message, values.place(path), fix)


def _heads_not_divisible(values: ConfigValues, _device_num: int) -> Problem | None:
    parts = values.size("model_parallel")
    heads = {name: n for name in _HEADS if isinstance(n := values.model_value(name), int) and n > 0}
    if not (name := next((name for name, count in heads.items() if count % parts), None)):
        return None
    fitting = [n for n in range(1, 65) if not any(count % n for count in heads.values())]
    paths = ["parallel_config.model_parallel", f"{MODEL}.{name}"]
    return Problem(
        f"`{name}` ({heads[name]}) is not divisible by `model_parallel` ({parts})",
        values.place(next(filter(values.setting_of, paths), paths[0])),
        f"for `model_parallel`, try {listed(fitting, 'or', most=8)}",
    )


def _wrong_offset(values: ConfigValues, _device_num: int) -> Problem | None:
    layers, stages = values.model_value(values.layers_key), values.size("pipeline_stage")
    if not isinstance(layers, int):
        return None
    parts = stages * values.chunks
    offset = values.model_value("offset") or 0
    where = counted(stages, "stage") + (f" of {values.chunks} chunks" if parts > stages else "")
    message = f"`offset` {written(offset)} does not spread {counted(layers, 'layer')} over {where}"
    extra = [int(part < layers % parts) for part in range(parts)]
    rows = [extra[start : start + stages] for start in range(0, parts, stages)]
    even = 0 if not any(extra) else rows if len(rows) > 1 else rows[0]
    fix = f"try `offset: {written(even)}`" if layers >= parts else "use fewer stages"
    return Problem(message, values.place(f"{MODEL}.offset"), fix)


def _wrong_dataset_strategy(values: ConfigValues, _device_num: int) -> Problem:
    parts = values.size("data_parallel")
    return Problem(
        f"`dataset_strategy` does not split the batch by `data_parallel` ({parts})",
        values.place("parallel.dataset_strategy"),
        f"start each of its entries with {parts}",
    )


def _wrong_column_count(values: ConfigValues, _device_num: int) -> Problem:
    paths = ["parallel.dataset_strategy", "train_dataset.input_columns"]
    paths.sort(key=lambda path: (not values.setting_of(path), values.get(path) is None))
    fix = "give `parallel.dataset_strategy` one entry for each of `train_dataset.input_columns`"
    message = "`dataset_strategy` does not have one entry for each column of the data"
    if values.get("parallel.dataset_strategy") is None:
        message = f"MindFormers' default for {message}"
    return Problem(message, values.place(paths[0]), fix)


def _wrong_speed_up(values: ConfigValues, _device_num: int) -> Problem:
    return Problem("MindSpore rejects an option in this speed-up file", values.place(SPEED_UP))


_RULES: tuple[tuple[str, Callable[[ConfigValues, int], Problem | None]], ...] = (
    (r"speedup_config_path", _wrong_speed_up),
    (r"should be equal to device_num", wrong_product),
    (r"(?i)(head|query_groups).*(multiple of|divi)|(multiple of|divi).*head", _heads_not_divisible),
    (r"(?i)\boffset\b", _wrong_offset),
    (r"should be equal to dataset_strategy", _wrong_dataset_strategy),
    (r"is not equal to dataset strategy size", _wrong_column_count),
)


def _path_named_in(message: str, values: ConfigValues) -> str | None:
    """Of the keys that the message names, one that the case sets, or else the first value."""
    paths = [
        path
        for name in _NAME.findall(message)
        for key in (name, _KEYS_BY_INNER_NAME.get(name, name))
        for path in values.paths_named(key)
    ]
    paths.sort(key=lambda path: (not values.setting_of(path), isinstance(values.get(path), dict)))
    return paths[0] if paths else None
