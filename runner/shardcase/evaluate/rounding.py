"""Ways to round each result of a graph.

All of them keep order and ties, and leave a rounded value as it is. Gradients rely on that: the
one of a maximum looks for the elements that equal it.
"""

import numpy as np

from shardcase.evaluate.values import Array, Rounding

_BITS_THAT_BFLOAT16_LACKS = 16


def as_typed(values: Array, dtype: str) -> Array:
    if dtype == "float16":
        return values.astype(np.float16).astype(np.float32)
    if dtype == "bfloat16":
        bits = values.view(np.uint32)
        ties_to_even = 0x7FFF + ((bits >> _BITS_THAT_BFLOAT16_LACKS) & 1)
        return _cut(values, _BITS_THAT_BFLOAT16_LACKS, ties_to_even)
    return values


def as_float32(values: Array, _dtype: str) -> Array:
    return values


def _cut(values: Array, bits: int, carry: Array | int) -> Array:
    kept = (values.view(np.uint32).astype(np.uint64) + np.uint64(carry)) // 2**bits * 2**bits
    return np.where(np.isfinite(values), np.asarray(kept, np.uint32).view(np.float32), values)


def _coarse(bits: int, carry: int) -> Rounding:
    return lambda values, _dtype: _cut(values, bits, carry)


COARSE = (_coarse(5, 0), _coarse(5, 2**5 - 1), _coarse(6, 2**5), _coarse(7, 2**6))
"""float32 with a few bits less: inwards, outwards, and twice to the nearest.

How far a result moves under these shows how much of it is due to rounding.
"""
