"""What a rank needs before it compiles: its context settings, and its slices of the inputs."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import mindspore as ms
from mindspore.parallel import _cost_model_context, algo_parameter_config

from shardcase.engine.errors import ProgramError
from shardcase.engine.subjects.layers import data
from shardcase.engine.subjects.layers.primitives import layout
from shardcase.problem import Finding
from shardcase.program.context import plain_keywords
from shardcase.program.dataset import dataset_splits, input_slice
from shardcase.program.model import Dynamic, Plain, Program, Shape, Tensor
from shardcase.words import did_you_mean


def context_keywords(program: Program) -> dict[str, Any]:
    """The keywords for `set_auto_parallel_context`."""
    keywords = plain_keywords(program.parallel)
    if isinstance(written := keywords.get("dataset_strategy"), Mapping):
        mesh = written["mesh"]
        keywords["dataset_strategy"] = tuple(layout(mesh, axes) for axes in written["layout"])
    return keywords


def search_setters() -> Mapping[str, Callable[[Any], None]]:
    """The setter for each keyword of `set_algo_parameters` and `set_cost_model_context`."""
    return {
        **algo_parameter_config.set_algo_parameters_config_func_map,
        **_cost_model_context.set_cost_model_context_func_map,
        "rp_matmul_mem_coef": _cost_model_context._set_rp_matmul_mem_coef,
    }


def apply_settings(program: Program) -> None:
    """Applies the context settings that are not under `parallel`.

    Nothing resets them, so a program that has any gets a process of its own.
    """
    for name, value in program.search.items():
        search_setters()[name](data.literal(value))
    for name, value in program.speed_up.items():
        file = Path("parallel_speed_up.json")  # MindSpore takes them only from a file
        file.write_text(json.dumps({name: value}, default=str))
        try:
            ms.context._context()._set_speedup_config_path(str(file))
        except ValueError as error:
            raise ProgramError(_speed_up_finding(name, str(error))) from None


def _speed_up_finding(name: str, error: str) -> Finding:
    _, unknown, known = error.partition(" should be one of ")
    if not unknown:
        message = f"MindSpore can't use this `{name}`: {error.splitlines()[0]}"
        return Finding(message, keys=("speed_up", name))
    fix = did_you_mean(name, re.findall(r"'(\w+)'", known.splitlines()[0]))
    message = f"MindSpore {ms.__version__} has no speed-up switch `{name}`"
    return Finding(message, keys=("speed_up", name), fix=fix)


def arguments(program: Program) -> list[Any]:
    """The arguments of one rank's step."""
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
    for dimension, (size, parts) in enumerate(zip(tensor.shape, splits, strict=True)):
        if isinstance(size, int) and (parts <= 0 or size % parts):
            message = (
                f"the dataset can't cut input `{name}` into {parts} slices: "
                f"dimension {dimension} ({size}) is not divisible by {parts}"
            )
            fix = "shapes are global: write the whole batch, or change `dataset_strategy`"
            raise ProgramError(Finding(message, keys=("inputs", name), fix=fix))
    return input_slice(tensor, splits)
