"""Operators that compute nothing: they pack, order and describe values."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from shardcase.evaluate.values import Array, Misfit, read
from shardcase.graph.nodes import PACKING, UNPACKING, Monad, Node, TensorType

Rule = Callable[..., Any]
"""Takes the node and its operands."""


def _first(_node: Node, value: Any, *_others: Any) -> Any:
    return value


def _plain(function: Callable[..., Any]) -> Rule:
    return lambda _node, *operands: function(*operands)


def _with_item(items: tuple[Any, ...], index: int, value: Any) -> tuple[Any, ...]:
    changed = list(items)
    changed[index] = value
    return tuple(changed)


def _to_tensor(node: Node, value: Any, *_dtype: Any) -> Array:
    dtype = node.type.dtype if isinstance(node.type, TensorType) else None
    return np.asarray(value).astype("float32" if dtype == "bfloat16" else dtype, copy=False)


def _reshape(values: Array, shape: Any) -> Array:
    sizes = [int(size) for size in shape]
    try:
        return values.reshape(sizes)
    except ValueError:
        raise Misfit(f"{list(values.shape)} to make {sizes} of") from None


def _index(value: Any) -> int:
    return int(np.asarray(value).item())


def _shape(node: Node, values: Any) -> Any:
    return np.shape(values) if not isinstance(node.type, TensorType) else np.array(np.shape(values))


ROUTING: dict[str, Rule] = {
    "Depend": _first,
    "UpdateState": lambda _node, *_operands: Monad(),
    "Load": lambda _node, value, *_state: read(value),
    **dict.fromkeys(PACKING, _plain(lambda *items: items)),
    **dict.fromkeys(UNPACKING, _plain(lambda items, index: items[_index(read(index))])),
    **dict.fromkeys(("tuple_setitem", "list_setitem"), _plain(_with_item)),
    "Partial": _plain(lambda function, *bound: replace(function, bound=function.bound + bound)),
    "Switch": _plain(lambda condition, yes, no: yes if read(condition) else no),
    "SwitchLayer": _plain(lambda index, functions: functions[_index(read(index))]),
}
"""Operators that change no value. A parameter that they pass on can still be written to."""

_SCALAR_OPERATORS: dict[str, Callable[..., Any]] = {
    "ScalarAdd": operator.add,
    "ScalarSub": operator.sub,
    "ScalarMul": operator.mul,
    "ScalarDiv": operator.truediv,
    "ScalarFloorDiv": operator.floordiv,
    "ScalarMod": operator.mod,
    "ScalarPow": operator.pow,
    "ScalarUadd": operator.pos,
    "ScalarUsub": operator.neg,
    "ScalarEq": operator.eq,
    "ScalarGt": operator.gt,
    "ScalarGe": operator.ge,
    "ScalarLt": operator.lt,
    "ScalarLe": operator.le,
    "ScalarMax": max,
    "ScalarMin": min,
    "ScalarLog": math.log,
    "ScalarBool": bool,
    "BoolNot": operator.not_,
    "bool_not": operator.not_,
    "bool_and": operator.and_,
    "bool_or": operator.or_,
    "sequence_len": len,
    "SequenceAdd": operator.add,
    "SequenceMul": operator.mul,
    "SequenceSlice": lambda items, start, stop, step: items[start:stop:step],
    "shape_mul": math.prod,
    "make_range": lambda *bounds: tuple(range(*bounds)),
    "tuple_equal": operator.eq,
}

DESCRIBING: dict[str, Rule] = {
    **{name: _plain(function) for name, function in _SCALAR_OPERATORS.items()},
    **dict.fromkeys(
        ("Identity", "identity", "StopGradient", "TensorMove", "Contiguous", "mutable"), _first
    ),
    "Reshard": _first,  # only a graph without a parallel mode keeps it
    **dict.fromkeys(("TupleToList", "ListToTuple"), _first),
    **dict.fromkeys(("Cast", "ScalarToTensor", "TupleToTensor", "ListToTensor"), _to_tensor),
    **dict.fromkeys(
        ("TensorToTuple", "TensorToList"), _plain(lambda x: tuple(np.ravel(x).tolist()))
    ),
    "TensorToScalar": _plain(lambda values: values.item()),
    **dict.fromkeys(("Shape", "TensorShape", "DynamicShape"), _shape),
    "Rank": _plain(np.ndim),
    "Size": _plain(np.size),
    "Reshape": _plain(_reshape),
}
"""Operators on shapes, types and single numbers. Of a parameter, they get only the value."""
