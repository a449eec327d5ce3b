"""Our own maths for the fused operators that MindSpore has no CPU kernel for."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shardcase.evaluate.attention import flash_attention, flash_attention_grad
from shardcase.evaluate.collective_maths import Attrs
from shardcase.evaluate.values import Array, leaves
from shardcase.graph.nodes import Node, TensorType
from shardcase.program.model import Shape


def _last_axes(values: Array, gamma: Array) -> tuple[int, ...]:
    return tuple(range(values.ndim - gamma.ndim, values.ndim))


def _summed_to(values: Array, like: Array) -> Array:
    """Undoes a broadcast."""
    values = values.sum(tuple(range(values.ndim - like.ndim)))
    spread = tuple(axis for axis, size in enumerate(like.shape) if size == 1)
    return np.asarray(values.sum(spread, keepdims=True))


def _rms_norm(values: Array, gamma: Array, epsilon: float) -> tuple[Array, Array]:
    scale = 1 / np.sqrt((values**2).mean(_last_axes(values, gamma), keepdims=True) + epsilon)
    return values * scale * gamma, scale


def _rms_norm_grad(slope: Array, values: Array, scale: Array, gamma: Array) -> tuple[Array, Array]:
    normed, inner = values * scale, slope * gamma
    along = (inner * normed).mean(_last_axes(values, gamma), keepdims=True)
    return (inner - normed * along) * scale, _summed_to(slope * normed, gamma)


def _sigmoid(values: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-values)))


def _swiglu(values: Array, axis: int) -> Array:
    gate, linear = np.split(values, 2, axis)
    return np.asarray(gate * _sigmoid(gate) * linear)


def _swiglu_grad(slope: Array, values: Array, axis: int) -> Array:
    gate, linear = np.split(values, 2, axis)
    opening = _sigmoid(gate)
    d_gate = slope * linear * opening * (1 + gate * (1 - opening))
    return np.concatenate([d_gate, slope * gate * opening], axis)


def _quarter_turn(values: Array, interleaved: int) -> Array:
    """Turns each pair of features. A pair is two neighbours, or else one from each half."""
    if interleaved:
        pairs: Array = np.stack([-values[..., 1::2], values[..., ::2]], -1)
        return pairs.reshape(values.shape)
    first, second = np.split(values, 2, -1)
    return np.concatenate([-second, first], -1)


def _rotary(values: Array, cos: Array, sin: Array, mode: int) -> Array:
    return np.asarray(values * cos + _quarter_turn(values, mode) * sin)


def _rotary_grad(
    slope: Array, cos: Array, sin: Array, values: Array | None, mode: int
) -> tuple[Array | None, ...]:
    d_values: Array = slope * cos - _quarter_turn(slope * sin, mode)
    if values is None:
        return d_values, None, None
    turned = _quarter_turn(values, mode)
    return d_values, _summed_to(slope * values, cos), _summed_to(slope * turned, sin)


def _interpolation(count: int, size: int, scale: float, first: int = 0, skipped: int = 0) -> Array:
    """The matrix that makes `count` pixels, from `first` on, of `size` after `skipped` ones."""
    at = np.clip((first + np.arange(count)) * scale - skipped, 0, size - 1)
    return np.asarray(np.maximum(0, 1 - np.abs(at[:, None] - np.arange(size))), np.float32)


def _resizers(attrs: Attrs, given: Shape, made: Shape, size: Any) -> tuple[Array, Array]:
    """A rank makes its columns of the resized image from its own columns and their halo."""
    corners = int(attrs["align_corners"])
    pairs = zip(attrs["ori_image_size"], size, strict=True)
    down, across = ((old - corners) / max(new - corners, 1) for old, new in pairs)
    columns = _interpolation(made[3], given[3], across, attrs["dst_start_w"], attrs["src_start_w"])
    return _interpolation(made[2], given[2], down), columns


def _resize(attrs: Attrs, image: Array, size: Any) -> Array:
    rows, columns = _resizers(attrs, image.shape, (*image.shape[:2], *attrs["split_size"]), size)
    return np.asarray(rows @ image @ columns.T)


def _resize_grad(attrs: Attrs, slope: Array, image: Array, size: Any) -> Array:
    rows, columns = _resizers(attrs, image.shape, slope.shape, size)
    return np.asarray(rows.T @ slope @ columns)


def _any_not_finite(tensors: Any) -> Array:
    """Despite its name, AllFinite is true on an overflow."""
    return np.asarray(not all(np.isfinite(values).all() for values in leaves(tensors)))


def _square_sums(first: Array, second: Array) -> tuple[Array, Array]:
    """There is a CPU kernel, but on several threads it mixes up its two operands."""
    return np.asarray(np.square(first).sum()), np.asarray(np.square(second).sum())


REPLACEMENTS: dict[str, Callable[..., Any]] = {
    "RmsNorm": _rms_norm,
    "RmsNormGrad": _rms_norm_grad,
    "Swiglu": _swiglu,
    "SwigluGrad": _swiglu_grad,
    "RotaryPositionEmbedding": _rotary,
    "RotaryPositionEmbeddingGrad": _rotary_grad,
    "FlashAttentionScore": flash_attention,
    "FlashAttentionScoreGrad": flash_attention_grad,
    "AllFinite": _any_not_finite,
    "SquareSumAll": _square_sums,
    "ParallelResizeBilinear": _resize,
    "ParallelResizeBilinearGrad": _resize_grad,
}
_TAKE_ATTRS = (_resize, _resize_grad)


def run_replacement(node: Node, operands: Sequence[Any]) -> Any:
    """A rule gives None for a result that the device leaves unwritten. It becomes zeros."""
    rule = REPLACEMENTS[node.op]
    results = rule(node.attrs, *operands) if rule in _TAKE_ATTRS else rule(*operands)
    if not isinstance(results, tuple) or not isinstance(node.type, tuple):
        return results
    return tuple(
        np.zeros([max(size, 0) for size in type_.shape])
        if result is None and isinstance(type_, TensorType)
        else result
        for result, type_ in zip(results, node.type, strict=True)
    )
