"""Random operators. Equal states of the generator give equal numbers, but not a device's."""

from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np

from shardcase.engine.eager.arrays import given_type, tensor_of, values_of


def _generator(*state: Any) -> np.random.Generator:
    numbers = (values_of(part).item() if isinstance(part, ms.Tensor) else part for part in state)
    return np.random.default_rng([number % 2**64 for number in numbers])


def _new(method: str) -> Callable[..., Any]:
    def draw(shape: Any, seed: Any, offset: Any, dtype: Any = None, device: Any = None) -> Any:
        like = shape if isinstance(shape, ms.Tensor) else None
        values = getattr(_generator(seed, offset), method)(shape if like is None else like.shape)
        return tensor_of(values, given_type(dtype, ms.float32 if like is None else like.dtype))

    return draw


def _in_place(method: str) -> Callable[..., Any]:
    def draw(x: Any, first: Any, second: Any, seed: Any, offset: Any) -> Any:
        values = getattr(_generator(seed, offset), method)(float(first), float(second), x.shape)
        return x.copy_(tensor_of(values, x.dtype))

    return draw


def _integers(
    low: int, high: int, shape: Any, seed: Any, offset: Any, dtype: Any = None, device: Any = None
) -> Any:
    values = _generator(seed, offset).integers(low, high, shape)
    return tensor_of(values, given_type(dtype, ms.int64))


def _normal(mean: float, std: float, size: Any, seed: Any, offset: Any) -> Any:
    return tensor_of(_generator(seed, offset).normal(mean, std, size), ms.float32)


def _permutation(count: int, seed: Any, offset: Any, dtype: Any = None) -> Any:
    return tensor_of(_generator(seed, offset).permutation(count), given_type(dtype, ms.int64))


def _dropout_with_mask(x: Any, p: float, seed: Any, offset: Any) -> tuple[Any, Any]:
    kept = _generator(seed, offset).random(x.shape) >= p
    factors = tensor_of(kept / (1 - p) if p < 1 else kept, ms.float32)
    mask = tensor_of(np.packbits(kept, bitorder="little"), ms.uint8)
    return (x.astype(ms.float32) * factors).astype(x.dtype), mask


def _dropout(x: Any, p: float, training: bool, inplace: bool, seed: Any, offset: Any) -> Any:
    if not training or not p:
        return x
    result, _ = _dropout_with_mask(x, p, seed, offset)
    return x.copy_(result) if inplace else result


RULES: dict[str, Callable[..., Any]] = {
    "DropoutExt": _dropout_with_mask,
    "FuncDropoutExt": _dropout,
    "InplaceNormal": _in_place("normal"),
    "InplaceUniform": _in_place("uniform"),
    "NormalFloatFloat": _normal,
    "RandExt": _new("random"),
    "RandInt": _integers,
    "RandLikeExt": _new("random"),
    "Randn": _new("standard_normal"),
    "RandnLike": _new("standard_normal"),
    "RandpermExt": _permutation,
}
