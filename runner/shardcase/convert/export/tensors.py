"""A case's tensors and parameters as Python source."""

import math
from dataclasses import replace
from typing import Any

from shardcase.convert.export.python import call, dtype, is_plain, keywords, source, tuple_of
from shardcase.program.context import with_lists
from shardcase.program.dataset import Role, default_init, input_slice
from shardcase.program.model import Dynamic, Parameter, Plain, Random, Shape, Tensor

LARGEST_FILLED = 1 << 22
"""A parameter with more elements gets an initializer, which a compile never runs."""


def value_source(value: Tensor | Plain, role: Role = "input") -> str:
    if isinstance(value, Plain):
        return source(value.value)
    kind = dtype(value.dtype)
    if is_dynamic(value):
        return f"Tensor(shape=[{', '.join(map(_dimension, value.shape))}], dtype={kind})"
    return f"Tensor({_array(value, role)}, {kind})"


def slice_source(tensor: Tensor, splits: Shape) -> str:
    part = call("dataset_slice", _array(tensor, "input"), source(splits), "rank")
    return f"Tensor({part}, {dtype(tensor.dtype)})"


def parameter_source(parameter: Parameter, name: str, copies: int) -> str:
    tensor = parameter.tensor
    data = value_source(tensor, "parameter")
    if math.prod(_static(tensor)) * copies > LARGEST_FILLED and not isinstance(tensor.init, tuple):
        init = _init(tensor, "parameter")
        how = source(init) if not isinstance(init, Random) else '"zeros"'
        if isinstance(init, Random) and init.distribution == "normal":
            how = f"Normal({source(init.arguments[0])})"
        data = call("initializer", how, source(tensor.shape), dtype(tensor.dtype))
    settings: dict[str, Any] = {"name": name}
    if parameter.name and all(map(is_plain, parameter.name.split("."))):
        settings["name"] = parameter.name
    for key in ("requires_grad", "parallel_optimizer"):
        settings |= {} if getattr(parameter, key) else {key: False}
    return call("Parameter", data, *keywords(settings))


def sliced(tensor: Tensor, splits: Shape) -> Tensor:
    """What the dataset hands to one rank. Listed values fit only the whole, so they go."""
    if math.prod(splits) == 1:
        return tensor
    init = None if isinstance(tensor.init, tuple) else tensor.init
    return replace(tensor, shape=input_slice(tensor, splits), init=init)


def is_dynamic(value: Tensor | Plain) -> bool:
    return isinstance(value, Tensor) and any(isinstance(size, Dynamic) for size in value.shape)


def _static(tensor: Tensor) -> Shape:
    return tuple(size for size in tensor.shape if isinstance(size, int))


def _dimension(size: int | Dynamic) -> str:
    if isinstance(size, int):
        return source(size)
    return f"Symbol(divisor={size.divisor:d})" if size.divisor > 1 else "None"


def _init(tensor: Tensor, role: Role) -> Any:
    if tensor.init is not None:
        return tensor.init
    default = default_init(tensor.dtype, _static(tensor), role)
    return replace(default, arguments=tuple(float(f"{x:.3g}") for x in default.arguments))


def _array(tensor: Tensor, role: Role) -> str:
    shape, init = tuple_of(map(source, _static(tensor))), _init(tensor, role)
    match init:
        case Random("normal", (1,)):
            return f"rng.normal(size={shape})"
        case Random("normal", (sigma,)):
            return f"rng.normal(0, {source(sigma)}, {shape})"
        case Random("uniform", (low, high)):
            return f"rng.uniform({source(low)}, {source(high)}, {shape})"
        case Random(_, (low, high)):
            return f"rng.integers({int(low)}, {int(high)}, {shape})"
        case tuple() if _shape_of(init) == tensor.shape:
            return source(with_lists(init))
    return f"np.full({shape}, {source(with_lists(init))})"


def _shape_of(values: Any) -> Shape:
    return (len(values), *_shape_of(values[0])) if isinstance(values, tuple) and values else ()
