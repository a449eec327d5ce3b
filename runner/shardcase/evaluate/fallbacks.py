"""Plain operators in numpy, for the releases of MindSpore that have no CPU kernel for them.

The graph evaluator and the eager ranks both use them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from shardcase.evaluate.values import Array, Unverified


def in_range(indices: Array, size: int) -> Array:
    """numpy would count a negative index from the end, where a device reads other memory."""
    if indices.size and not 0 <= indices.min() <= indices.max() < size:
        wrong = indices.min() if indices.min() < 0 else indices.max()
        raise IndexError(f"index {wrong} is out of range for a dimension of size {size}")
    return indices


def _rows(ids: Array, count: int) -> Array:
    try:
        return in_range(ids, count)
    except IndexError as error:
        raise Unverified(f"in Embedding, {error}") from None


def _embedding(ids: Array, table: Array, _padding: Any, max_norm: Any, *_others: Any) -> Array:
    if max_norm is not None:
        raise Unverified("our replacement for Embedding lacks `max_norm`")
    return np.asarray(table[_rows(ids, len(table))])


def _embedding_grad(
    slope: Array, ids: Array, count: int, padding: int | None, by_frequency: bool
) -> Array:
    sums = np.zeros((count, slope.shape[-1]), slope.dtype)
    np.add.at(sums, _rows(ids, count), slope)
    if by_frequency:
        sums /= np.maximum(np.bincount(ids.ravel(), minlength=count), 1)[:, None]
    if padding is not None:
        sums[padding] = 0
    return sums


def _one_hot(ids: Array, classes: int, on: Array, off: Array, axis: int) -> Array:
    if classes < 0:
        raise Unverified("our replacement for OneHotExt needs the number of classes")
    return np.moveaxis(np.where(ids[..., None] == np.arange(classes), on, off), -1, axis)


FALLBACKS: dict[str, Callable[..., Any]] = {
    "Clone": np.copy,
    "Divs": np.divide,
    "Embedding": _embedding,
    "EmbeddingDenseBackward": _embedding_grad,
    "Muls": np.multiply,
    "OneHotExt": _one_hot,
    "Outer": np.outer,
}
