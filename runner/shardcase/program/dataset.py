"""The data of a step: each rank's slice of the inputs, and the values of tensors without `init`."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from shardcase.program.model import Dynamic, Program, Random, Shape, Tensor
from shardcase.program.strategies import slices

Role = Literal["input", "parameter"]


def tensor_inputs(program: Program) -> dict[str, Tensor]:
    return {name: item for name, item in program.inputs.items() if isinstance(item, Tensor)}


def dataset_splits(program: Program) -> dict[str, Shape]:
    """For each tensor input, into how many slices the dataset cuts each dimension."""
    splits = {name: (1,) * len(tensor.shape) for name, tensor in tensor_inputs(program).items()}
    default = "full_batch" if program.parallel.get("full_batch") else "data_parallel"
    strategy = program.parallel.get("dataset_strategy", default)
    if not program.auto_parallel or strategy == "full_batch":
        return splits
    if strategy == "data_parallel":
        devices = max(program.device_num // program.stages, 1)
        return {name: whole and (devices, *whole[1:]) for name, whole in splits.items()}
    if isinstance(strategy, Mapping):
        strategy = [slices(strategy["mesh"], operand) for operand in strategy["layout"]]
    for name, written in zip(splits, strategy, strict=False):
        if len(written) == len(splits[name]):  # the compiler refuses any other length
            splits[name] = tuple(written)
    return splits


def input_slice(tensor: Tensor, splits: Shape) -> tuple[int | Dynamic, ...]:
    """The shape of the slice that the dataset hands to one rank."""
    return tuple(
        size // parts
        if isinstance(size, int)
        else Dynamic(size.divisor // math.gcd(size.divisor, parts))
        for size, parts in zip(tensor.shape, splits, strict=True)
    )


def queue_shapes(program: Program, dynamic: Any) -> list[list[Any]]:
    """The whole shapes in the queue of `dataset_sink`, with `dynamic` for each dynamic size."""
    shapes = (tensor.shape for tensor in tensor_inputs(program).values())
    return [[size if isinstance(size, int) else dynamic for size in shape] for shape in shapes]


def default_init(dtype: str, shape: Shape, role: Role) -> Random:
    """Parameters are scaled so that a layer's outputs are about as large as its inputs."""
    if "int" in dtype or dtype == "bool":
        return Random("randint", (0, 2))
    if role == "input" or not shape:
        return Random("normal", (1,))
    # A matrix is [in, out], as MatMul takes it; a kernel is [out, in, ...].
    fan_in = shape[0] if len(shape) <= 2 else math.prod(shape[1:])
    return Random("normal", (1 / math.sqrt(max(fan_in, 1)),))
