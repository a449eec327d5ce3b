"""Operators without a CPU kernel, made of operators that have one. Autodiff gives their gradients.

Each rule takes the operands of MindSpore's operator, with the names of its Tensor method.
"""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import ops

from shardcase.engine.eager.arrays import (
    given_type,
    picked_from,
    tensor_of,
    values_of,
    with_gradient,
)
from shardcase.engine.eager.kernels.half_types import computed_in_float32
from shardcase.evaluate.fallbacks import FALLBACKS, in_range

_MEAN, _SUM, _NONE = 1, 0, 2
"""MindSpore's numbers for the reductions of a loss."""


def _clone(x: Any) -> Any:
    return with_gradient(lambda: tensor_of(values_of(x), x.dtype), lambda slope: (slope,), x)


def _rearranged(x: Any, arrange: Callable[[Any], Any]) -> Any:
    """For an operator that only picks elements. `arrange` does the same to a numpy array."""
    places = arrange(np.arange(x.size).reshape(x.shape))
    return picked_from(x, lambda: tensor_of(values_of(x).ravel()[places], x.dtype), places)


def _repeat(x: Any, *repeats: Any) -> Any:
    counts = repeats[0] if isinstance(repeats[0], tuple | list) else repeats
    return _rearranged(x, lambda places: np.tile(places, counts))


def _repeat_interleave(x: Any, repeats: Any, dim: Any = None, output_size: Any = None) -> Any:
    counts = values_of(repeats) if isinstance(repeats, ms.Tensor) else repeats
    return _rearranged(x, lambda places: np.repeat(places, counts, dim))


def _roll(x: Any, shifts: Any, dims: Any = None) -> Any:
    return _rearranged(x, lambda places: np.roll(places, shifts, None if dims == () else dims))


def _index_select(x: Any, dim: int, index: Any) -> Any:
    return _rearranged(x, lambda places: np.take(places, _checked(index, x.shape[dim]), dim))


def _checked(index: Any, size: int) -> Any:
    return in_range(values_of(index), size)


def _embedding(
    ids: Any,
    weight: Any,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
) -> Any:
    if max_norm is not None:
        raise NotImplementedError("our replacement for Embedding lacks `max_norm`")
    rows = _checked(ids, weight.shape[0])

    def backward(slope: Any) -> tuple[Any]:
        gradient = FALLBACKS["EmbeddingDenseBackward"]
        sums = gradient(values_of(slope), rows, weight.shape[0], padding_idx, scale_grad_by_freq)
        return (tensor_of(sums, weight.dtype),)

    return with_gradient(lambda: tensor_of(values_of(weight)[rows], weight.dtype), backward, weight)


def _one_hot(ids: Any, num_classes: int, on: Any, off: Any, axis: int = -1) -> Any:
    values = values_of(ids)
    classes = values.max() + 1 if num_classes == -1 else num_classes
    hot = FALLBACKS["OneHotExt"](values, classes, values_of(on), values_of(off), axis)
    return tensor_of(hot, on.dtype)


def _order(x: Any, dim: int, descending: bool) -> Any:
    """Equal elements keep their order."""
    values = values_of(x)
    if not descending:
        return np.argsort(values, dim, kind="stable")
    backwards = np.argsort(np.flip(values, dim), dim, kind="stable")
    return x.shape[dim] - 1 - np.flip(backwards, dim)


def _picked(x: Any, order: Any, dim: int) -> tuple[Any, Any]:
    values = _rearranged(x, lambda places: np.take_along_axis(places, order, dim))
    return values, tensor_of(order, ms.int64)


def _sort(x: Any, dim: int = -1, descending: bool = False, stable: bool = False) -> Any:
    return _picked(x, _order(x, dim, descending), dim)


def _argsort(x: Any, dim: int = -1, descending: bool = False, stable: bool = False) -> Any:
    return tensor_of(_order(x, dim, descending), ms.int64)


def _top_k(x: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    return _picked(x, np.take(_order(x, dim, largest), np.arange(k), dim), dim)


def _place_of(extreme: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, dim=None, keepdim=False: tensor_of(
        extreme(values_of(x), dim, keepdims=keepdim), ms.int64
    )


def _stack(tensors: Sequence[Any], dim: int = 0) -> Any:
    return ops.cat([tensor.expand_dims(dim) for tensor in tensors], dim)


def _unstack(x: Any, dim: int = 0) -> Any:
    return tuple(_select(x, dim, at) for at in range(x.shape[dim]))


def _pad(x: Any, padding: Sequence[int], value: Any = 0) -> Any:
    """The padding has a pair for each dimension, from the last one on. A negative one cuts."""
    for dim, before, after in zip(range(x.ndim)[::-1], padding[::2], padding[1::2], strict=False):
        kept = np.arange(max(-before, 0), x.shape[dim] - max(-after, 0))
        sides = [(*x.shape[:dim], max(size, 0), *x.shape[dim + 1 :]) for size in (before, after)]
        middle = _index_select(x, dim, tensor_of(kept, ms.int64))
        parts = [_full(sides[0], value, x.dtype), middle, _full(sides[1], value, x.dtype)]
        x = ops.cat([part for part in parts if part.size], dim)
    return x


def _scatter_add(x: Any, dim: int, index: Any, src: Any) -> Any:
    places = list(np.indices(index.shape))
    used, places[dim] = tuple(places), _checked(index, x.shape[dim])

    def forward() -> Any:
        sums = values_of(x)
        np.add.at(sums, tuple(places), values_of(src)[used])
        return tensor_of(sums, x.dtype)

    def backward(slope: Any) -> tuple[Any, Any]:
        of_source = np.zeros(src.shape)
        of_source[used] = values_of(slope)[tuple(places)]
        return slope, tensor_of(of_source, src.dtype)

    return with_gradient(forward, backward, x, src)


def _index_add(input: Any, dim: int, index: Any, source: Any, alpha: Any = 1) -> Any:
    along = [-1 if axis == dim % input.ndim else 1 for axis in range(input.ndim)]
    spread = np.broadcast_to(values_of(index).reshape(along), source.shape)
    return _scatter_add(input, dim, tensor_of(spread, ms.int64), source * alpha)


def _select(x: Any, dim: int, index: int | slice) -> Any:
    return x[(slice(None),) * (dim % x.ndim) + (index,)]


def _narrow(x: Any, dim: int, start: int, length: int) -> Any:
    start %= x.shape[dim]
    return _select(x, dim, slice(start, start + length))


def _split(x: Any, sizes: Sequence[int], dim: int = 0) -> Any:
    starts = accumulate(sizes, initial=0)
    return tuple(_narrow(x, dim, at, size) for at, size in zip(starts, sizes, strict=False))


def _full(size: Any, fill_value: Any, dtype: Any = None) -> Any:
    if isinstance(fill_value, ms.Tensor):
        value = fill_value.astype(given_type(dtype, fill_value.dtype))
        return _rearranged(value, lambda _: np.zeros(size, int))
    return tensor_of(np.full(size, fill_value), given_type(dtype, ms.Tensor(fill_value).dtype))


def _full_like(x: Any, fill_value: Any, dtype: Any = None) -> Any:
    return _full(x.shape, fill_value, given_type(dtype, x.dtype))


def _arange(start: Any, end: Any, step: Any, dtype: Any = None) -> Any:
    values = np.arange(start, end, step)
    return tensor_of(
        values, given_type(dtype, ms.int64 if values.dtype.kind == "i" else ms.float32)
    )


def _fill(x: Any, value: Any) -> Any:
    return x.copy_(_full_like(x, value))


def _in_place(rule: Callable[..., Any]) -> Callable[..., Any]:
    """The rule gets a copy, since its gradient may need the old values."""
    return lambda x, *operands, **keywords: x.copy_(rule(_clone(x), *operands, **keywords))


def _where(mask: Any, value: Any, x: Any) -> Any:
    return ops.select(ops.broadcast_to(mask, x.shape), _full_like(x, value), x)


def _tril(x: Any, diagonal: int = 0) -> Any:
    return _where(ms.Tensor(np.triu(np.ones(x.shape[-2:], bool), diagonal + 1)), 0, x)


def _count(ids: Any, weights: Any = None, minlength: int = 0) -> Any:
    counts = np.bincount(values_of(ids), None if weights is None else values_of(weights), minlength)
    return tensor_of(counts, ms.int64 if weights is None else ms.float32)


def _histogram(x: Any, bins: int = 100, min: float = 0, max: float = 0) -> Any:
    counts, _ = np.histogram(values_of(x), bins, (min, max) if min != max else None)
    return tensor_of(counts, x.dtype)


def _dims(x: Any, dim: Any) -> tuple[int, ...]:
    return (dim,) if isinstance(dim, int) else tuple(dim or range(x.ndim))


def _sum(x: Any, dim: Any, keepdim: bool) -> Any:
    return ops.ReduceSum(keepdim)(x, _dims(x, dim))


def _variance(x: Any, dim: Any = None, correction: int = 1, keepdim: bool = False) -> Any:
    count = math.prod(x.shape[axis] for axis in _dims(x, dim))
    centred = x - _sum(x, dim, True) / count
    return _sum(centred * centred, dim, keepdim) / max(count - correction, 0)


def _norm(x: Any, ord: Any = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    if math.isinf(ord):
        return (ops.amax if ord > 0 else ops.amin)(ops.abs(x), _dims(x, dim), keepdim)
    if ord == 0:
        return _sum((x != 0).astype(x.dtype), dim, keepdim)
    return _sum(ops.abs(x) ** ord, dim, keepdim) ** (1 / ord)


def _log_sum_exp(x: Any, dim: Any, keepdim: bool = False) -> Any:
    largest = values_of(x).max(_dims(x, dim), keepdims=True)
    shift = tensor_of(np.where(np.isfinite(largest), largest, 0), x.dtype)
    result = ops.log(_sum(ops.exp(x - shift), dim, True)) + shift
    return result if keepdim else result.reshape(largest.squeeze(_dims(x, dim)).shape)


def _log_softmax(x: Any, dim: int | None = None, dtype: Any = None) -> Any:
    return x - _log_sum_exp(x, int(x.ndim not in (0, 1, 3)) if dim is None else dim, True)


def _cumsum(x: Any, dim: int, dtype: Any = None) -> Any:
    def backward(slope: Any) -> tuple[Any]:
        return (tensor_of(np.flip(np.flip(values_of(slope), dim).cumsum(dim), dim), x.dtype),)

    dtype = given_type(dtype, x.dtype if x.is_floating_point() else ms.int64)
    return with_gradient(lambda: tensor_of(values_of(x).cumsum(dim), dtype), backward, x)


def _gelu(input: Any, approximate: Any = "none") -> Any:
    if approximate in ("none", 0):
        return input * 0.5 * (1 + ops.erf(input / math.sqrt(2)))
    inner = math.sqrt(2 / math.pi) * (input + 0.044715 * input * input * input)
    return input * 0.5 * (1 + ops.tanh(inner))


def _layer_norm(
    x: Any, shape: Sequence[int], weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Any:
    dims = tuple(range(x.ndim - len(shape), x.ndim))
    mean = _sum(x, dims, True) / math.prod(shape)
    scale = ops.rsqrt(_variance(x, dims, 0, True) + eps)
    normed = (x - mean) * scale
    normed = normed if weight is None else normed * weight
    return normed if bias is None else normed + bias, mean, scale


def _squared_error(x: Any, target: Any, reduction: int = _MEAN) -> Any:
    errors = (x - target) * (x - target)
    if reduction == _NONE:
        return errors
    return _sum(errors, None, False) / (1 if reduction == _SUM else errors.size)


def _add_product(x: Any, left: Any, right: Any, beta: Any = 1, alpha: Any = 1) -> Any:
    product = ops.matmul(left, right) * alpha
    return product + x * beta if beta else product


_IN_FLOAT32: dict[str, Callable[..., Any]] = {
    "Addmm": _add_product,
    "Baddbmm": _add_product,
    "GeluExt": _gelu,
    "LayerNormExt": _layer_norm,
    "LinalgVectorNorm": _norm,
    "LogSoftmaxExt": _log_softmax,
    "LogSumExp": _log_sum_exp,
    "Mm": lambda x, mat2: ops.matmul(x, mat2),
    "MSELossExt": _squared_error,
    "Norm": _norm,
    "Std": lambda *operands: ops.sqrt(_variance(*operands)),
    "Var": _variance,
}
RULES: dict[str, Callable[..., Any]] = {
    **{name: computed_in_float32(rule) for name, rule in _IN_FLOAT32.items()},
    "Arange": _arange,
    "ArgMaxExt": _place_of(np.argmax),
    "ArgMinExt": _place_of(np.argmin),
    "ArgSort": _argsort,
    "BincountExt": _count,
    "Clone": _clone,
    "ConstantPadND": _pad,
    "CumsumExt": _cumsum,
    "Embedding": _embedding,
    "EqualExt": lambda x, other: ms.Tensor(np.array_equal(values_of(x), values_of(other))),
    "FillScalar": _full,
    "FillTensor": _full,
    "FullLike": _full_like,
    "HistcExt": _histogram,
    "IndexAddExt": _index_add,
    "NewFull": lambda x, size, fill_value, dtype=None: _full(
        size, fill_value, given_type(dtype, x.dtype)
    ),
    "SelectExtView": _select,
    "IndexSelect": _index_select,
    "InplaceClampScalar": _in_place(ops.clamp),
    "InplaceFillScalar": _fill,
    "InplaceFillTensor": _fill,
    "InplaceIndexAddExt": _in_place(_index_add),
    "InplaceMaskedFillScalar": _in_place(lambda x, mask, value: _where(mask, value, x)),
    "InplaceReLU": _in_place(ops.relu),
    "InplaceScatterAdd": _in_place(_scatter_add),
    "InplaceSiLU": _in_place(ops.silu),
    "InplaceZero": lambda x: _fill(x, 0),
    "LinSpaceExt": lambda start, end, steps, dtype=None: tensor_of(
        np.linspace(start, end, steps), given_type(dtype, ms.float32)
    ),
    "OneHotExt": _one_hot,
    "OnesLikeExt": lambda x, dtype=None: _full_like(x, 1, dtype),
    "Outer": lambda x, vec2: x.reshape(-1, 1) * vec2,
    "Repeat": _repeat,
    "RepeatInterleaveInt": _repeat_interleave,
    "RepeatInterleaveTensor": _repeat_interleave,
    "Roll": _roll,
    "ScatterAddExt": _scatter_add,
    "SortExt": _sort,
    "StackExt": _stack,
    "TopkExt": _top_k,
    "TrilExt": _tril,
    "UnstackExtView": _unstack,
    "ZerosLikeExt": lambda x, dtype=None: _full_like(x, 0, dtype),
}
if ms.__version__.startswith("2.7."):
    RULES |= {
        "Muls": lambda x, other: x * _full((), other, x.dtype),
        "Narrow": _narrow,
        "SplitTensor": lambda x, size, dim=0: _split(x, [size] * -(-x.shape[dim] // size), dim),
        "SplitWithSize": _split,
        "TransposeExtView": lambda x, dim0, dim1: ops.swapaxes(x, dim0, dim1),
    }
METHODS = {
    "clone": "Clone",
    "fill_": "InplaceFillScalar",
    "gelu": "GeluExt",
    "masked_fill_": "InplaceMaskedFillScalar",
    "repeat": "Repeat",
    "repeat_interleave": "RepeatInterleaveInt",
    "einsum": "Einsum",
    "index_add": "IndexAddExt",
    "new_full": "NewFull",
    "scatter_add": "ScatterAddExt",
    "select": "SelectExtView",
}
"""The methods and overloaded functions that reach one of the operators from C++."""
