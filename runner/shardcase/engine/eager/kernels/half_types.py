"""Like a device, we compute half-precision types in float32, and round the result.

Hardly any CPU kernel takes bfloat16. Most take float16, and those run as they are.
The casts are ordinary operators, so the gradient is computed in float32 too.
"""

import inspect
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, wraps
from typing import Any

import mindspore as ms
import numpy as np

from shardcase.engine.eager.arrays import (
    FLOAT_TYPES,
    HALF_TYPES,
    given_type,
    has_gradient,
    overwrite,
    picked_from,
    tensor_of,
    type_id,
    values_of,
)
from shardcase.engine.eager.kernels.shared_memory import PARTS, VIEWS
from shardcase.engine.eager.kernels.writes import IN_PLACE
from shardcase.engine.eager.routing import OperatorCall, run_natively

# These compute nothing: they give a cast, a copy or a fact about the tensor.
_NO_ARITHMETIC = re.compile(
    r"contiguous|Cast|TypeAs|to|ToDtype|ToOther|copy_|InplaceCopy|Depend|\w*StopGradient"
    r"|\w*Hook\w*|InsertGradientOf|\w*Shape|DType|Rank|Size|new_\w+|New\w+|set_\w*"
    r"|requires_grad_|assign_value_cpp|\w+_dlpack|\w+_info"
    r"|__\w+state__|offload\w*|pin_memory",
    re.IGNORECASE,
)
# The optimizers and other older operators that write to their operands.
_WRITERS = re.compile(r"(Assign|\w*Apply|\w*Adam|SGD|Lamb|Scatter|IndexAdd|BatchNorm)\w*")
# A device refuses operands of two types here, and so does MindSpore's check on the CPU.
_ONE_TYPE = re.compile(r"\w*(matmul|Dense)\w*", re.IGNORECASE)


def run_in_float32(call: OperatorCall) -> Any:
    types = {tensor.dtype for tensor in call.tensors() if tensor.dtype in FLOAT_TYPES}
    if types.isdisjoint(HALF_TYPES):
        return NotImplemented
    if _WRITERS.fullmatch(call.name) and "side_effect_mem" in getattr(call.primitive, "attrs", {}):
        return _write_through_float32(call)
    if call.name == "CumSum":  # its kernel for float16 also keeps the sum in float16
        x, *others = call.operands
        return run_natively(replace(call, operands=(x.float(), *others))).astype(x.dtype)
    if ms.bfloat16 not in types or _keeps_its_type(call, types):
        return NotImplemented
    if PARTS.fullmatch(call.name):
        return _part_with_gradient(call)
    wanted, call = _without_bfloat16_operand(call)
    wide = replace(
        call,
        operands=_cast(tuple(call.operands), (ms.bfloat16,), ms.float32),
        keywords={k: _cast(v, (ms.bfloat16,), ms.float32) for k, v in call.keywords.items()},
    )
    result = run_natively(wide)
    if IN_PLACE.fullmatch(call.name):
        target, written = call.operands[0], wide.operands[0]
        return target if written is target else target.copy_(written.astype(ms.bfloat16))
    narrow = wanted == ms.bfloat16 or (wanted is None and len(types) == 1)
    return _cast(result, (ms.float32,), ms.bfloat16) if narrow else result


def computed_in_float32(rule: Callable[..., Any]) -> Callable[..., Any]:
    """For a rule whose results have the type of its first operand, unless a `dtype` is given."""
    signature = inspect.signature(rule)

    @wraps(rule)
    def in_float32(*operands: Any, **keywords: Any) -> Any:
        bound = signature.bind(*operands, **keywords)
        dtype = given_type(bound.arguments.pop("dtype", None), bound.args[0].dtype)
        first, *others = _cast(bound.args, HALF_TYPES, ms.float32)
        if dtype not in HALF_TYPES:
            return rule(first.astype(dtype), *others, **bound.kwargs)
        return _cast(rule(first.astype(ms.float32), *others, **bound.kwargs), (ms.float32,), dtype)

    return in_float32


def _write_through_float32(call: OperatorCall) -> Any:
    """On float16, some kernels would silently write to a copy."""
    wide = _cast(tuple(call.operands), HALF_TYPES, ms.float32)
    result = run_natively(replace(call, operands=wide))
    for given, copy in zip(call.operands, wide, strict=True):
        if isinstance(given, ms.Tensor) and copy is not given:
            values = values_of(copy)
            if not np.array_equal(values, values_of(given), equal_nan=True):
                overwrite(given, values)
    dtype = next(call.tensors()).dtype
    if isinstance(result, tuple):  # the others are statistics or state
        return result[0].astype(dtype), *result[1:]
    return result.astype(dtype)


def _part_with_gradient(call: OperatorCall) -> Any:
    """The part stays a view, which a cast would not. MindSpore's gradient needs arithmetic."""
    x, *others = call.operands
    numbered = tensor_of(np.arange(x.size).reshape(x.shape), ms.int64)
    places = values_of(run_natively(replace(call, operands=(numbered, *others))))
    return picked_from(x, lambda: run_natively(call), places)


def _keeps_its_type(call: OperatorCall, types: set[Any]) -> bool:
    if PARTS.fullmatch(call.name):
        return not has_gradient(call.operands[0])
    if len(types) > 1 and _ONE_TYPE.fullmatch(call.name):
        return True
    return bool(VIEWS.fullmatch(call.name) or _NO_ARITHMETIC.fullmatch(call.name))


def _without_bfloat16_operand(call: OperatorCall) -> tuple[Any, OperatorCall]:
    """The type that the caller asks for, if any, and the call with float32 for bfloat16."""
    operands, keywords = list(call.operands), dict(call.keywords)
    place = _place_of_dtype(call.primitive.__class__) if call.primitive else None
    if place is None:
        place = next((i for i, it in enumerate(operands) if isinstance(it, ms.dtype.Type)), None)
    wanted = given_type(keywords.get("dtype") if place is None else operands[place])
    if wanted == ms.bfloat16 and place is None:
        keywords["dtype"] = ms.float32
    elif wanted == ms.bfloat16 and place is not None:
        operands[place] = type_id(ms.float32) if isinstance(operands[place], int) else ms.float32
    return wanted, replace(call, operands=operands, keywords=keywords)


@cache
def _place_of_dtype(kind: Any) -> int | None:
    names = list(inspect.signature(kind.__call__).parameters)[1:]
    return names.index("dtype") if "dtype" in names else None


def _cast(value: Any, types: tuple[Any, ...], dtype: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(_cast(item, types, dtype) for item in value)
    return value.astype(dtype) if isinstance(value, ms.Tensor) and value.dtype in types else value
