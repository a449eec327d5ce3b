"""What a rank is told and handed: its parallel context, and its slices of the inputs."""

import json
import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import mindspore as ms
from mindspore.parallel import _cost_model_context, algo_parameter_config

from shardcase.engine.errors import ProgramError
from shardcase.engine.subjects.layers import data
from shardcase.engine.subjects.layers.primitives import layouts
from shardcase.problem import Finding
from shardcase.program.context import plain_keywords
from shardcase.program.model import Dynamic, Plain, Program, Shape, Tensor
from shardcase.program.strategies import slices
from shardcase.words import did_you_mean


def context_keywords(program: Program) -> dict[str, Any]:
    """For `set_auto_parallel_context`."""
    keywords = plain_keywords(program.parallel)
    if isinstance(written := keywords.get("dataset_strategy"), Mapping):
        keywords["dataset_strategy"] = layouts(written["mesh"], written["layout"])
    return keywords


def search_setters() -> Mapping[str, Callable[[Any], None]]:
    """The keywords of `set_algo_parameters` and `set_cost_model_context`."""
    return {
        **algo_parameter_config.set_algo_parameters_config_func_map,
        **_cost_model_context.set_cost_model_context_func_map,
        "rp_matmul_mem_coef": _cost_model_context._set_rp_matmul_mem_coef,
    }


def apply_settings(program: Program) -> None:
    """Those beside `parallel`. Nothing resets them, so such a program has a process of its own."""
    for name, value in program.search.items():
        search_setters()[name](data.literal(value))
    for name, value in program.speed_up.items():
        file = Path("parallel_speed_up.json")  # MindSpore takes them only from a file
        file.write_text(json.dumps({name: value}, default=str))
        try:
            ms.context._context()._set_speedup_config_path(str(file))
        except ValueError as error:
            raise ProgramError(_speed_up_mistake(name, str(error))) from None


def _speed_up_mistake(name: str, error: str) -> Finding:
    _, unknown, known = error.partition(" should be one of ")
    if not unknown:
        return Finding(
            f"MindSpore can't use this `{name}`: {error.splitlines()[0]}", keys=("speed_up", name)
        )
    fix = did_you_mean(name, re.findall(r"'(\w+)'", known.splitlines()[0]))
    message = f"MindSpore {ms.__version__} has no speed-up switch `{name}`"
    return Finding(message, keys=("speed_up", name), fix=fix)


def dataset_splits(program: Program) -> dict[str, Shape]:
    """For each tensor input, into how many slices the dataset cuts each dimension."""
    tensors = {name: item for name, item in program.inputs.items() if isinstance(item, Tensor)}
    splits = {name: (1,) * len(tensor.shape) for name, tensor in tensors.items()}
    full_batch = "full_batch" if program.parallel.get("full_batch") else "data_parallel"
    strategy = program.parallel.get("dataset_strategy", full_batch)
    if not program.auto_parallel or strategy == "full_batch":
        return splits
    if strategy == "data_parallel":
        devices = max(program.device_num // program.stages, 1)
        return {name: whole and (devices, *whole[1:]) for name, whole in splits.items()}
    if isinstance(strategy, Mapping):
        mesh = strategy["mesh"]
        strategy = [slices(mesh, operand) for operand in strategy["layout"]]
    for name, written in zip(tensors, strategy, strict=False):
        if len(written) == len(splits[name]):  # any other length is the compiler's to refuse
            splits[name] = tuple(written)
    return splits


def arguments(program: Program) -> list[Any]:
    """What one rank is called with."""
    if program.dataset_sink:
        return []
    splits = dataset_splits(program)
    return [
        data.literal(item.value)
        if isinstance(item, Plain)
        else data.placeholder(item, _slice_shape(name, item, splits[name]))
        for name, item in program.inputs.items()
    ]


def _slice_shape(name: str, tensor: Tensor, splits: Shape) -> tuple[int | Dynamic, ...]:
    shape: list[int | Dynamic] = []
    for dimension, (size, parts) in enumerate(zip(tensor.shape, splits, strict=True)):
        if isinstance(size, Dynamic):
            shape.append(Dynamic(size.divisor // math.gcd(size.divisor, parts)))
        elif parts > 0 and size % parts == 0:
            shape.append(size // parts)
        else:
            message = (
                f"the dataset can't cut input `{name}` into {parts} slices: "
                f"dimension {dimension} ({size}) is not divisible by {parts}"
            )
            fix = "shapes are global: write the whole batch, or change `dataset_strategy`"
            raise ProgramError(Finding(message, keys=("inputs", name), fix=fix))
    return tuple(shape)
