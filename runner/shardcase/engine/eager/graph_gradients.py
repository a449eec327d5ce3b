"""The user's own gradients inside a `jit` function.

In a graph, a `bprop` or the function of InsertGradientOf may give a gradient of another shape than
its tensor, as when one gathers a weight and the other scatters its gradient. PyNative mode
refuses that everywhere but in the hook of a tensor.
"""

from collections.abc import Callable, Sequence
from typing import Any

import mindspore as ms

from shardcase.engine.eager.arrays import has_gradient, with_gradient
from shardcase.engine.eager.routing import OperatorCall


def insert(call: OperatorCall) -> Any:
    if call.name != "InsertGradientOf" or not _need_gradients(call.operands):
        return NotImplemented
    return _hooked(call.operands[0], call.primitive.f)


def has_own_gradient(cell: Any, args: Sequence[Any]) -> bool:
    """A `bprop` that also gives the gradients of parameters is left to MindSpore."""
    return hasattr(cell, "bprop") and _need_gradients(args) and not cell.trainable_params()


def call_with_bprop(
    construct: Callable[[], Any], bprop: Callable[..., Any], args: Sequence[Any]
) -> Any:
    gradients: dict[int, Any] = {}

    def backward(*slopes: Any) -> list[Any]:
        found = bprop(*args, result, slopes if isinstance(result, tuple) else slopes[0])
        gradients.update(enumerate(found if isinstance(found, tuple | list) else (found,)))
        return [ms.mint.zeros(x.shape, dtype=x.dtype) for x in args]  # the hooks replace them

    def gradient_at(place: int) -> Callable[[Any], Any]:
        return lambda _zeros: gradients.pop(place)

    hooked = (_hooked(x, gradient_at(place)) for place, x in enumerate(args))
    result = with_gradient(construct, backward, *hooked)
    return result


def _need_gradients(operands: Sequence[Any]) -> bool:
    return bool(operands) and all(isinstance(x, ms.Tensor) and has_gradient(x) for x in operands)


def _hooked(x: Any, hook: Callable[[Any], Any]) -> Any:
    """A hook on `x` itself would also get the gradients of its other uses."""
    result = ms.ops.Identity()(x)
    result.register_hook(hook)
    return result
