"""The fused operators of language models, in numpy. The graph evaluator uses the same maths."""

from collections.abc import Callable, Sequence
from typing import Any

import mindspore as ms
import numpy as np

from shardcase.engine.eager.arrays import overwrite, tensor_of, values_of, with_gradient
from shardcase.evaluate.replacements import REPLACEMENTS
from shardcase.evaluate.values import leaves


def _plain(operand: Any) -> Any:
    return values_of(operand) if isinstance(operand, ms.Tensor) else operand


def _gradients(slopes: Sequence[Any], tensors: Sequence[Any]) -> list[Any]:
    pairs = zip(slopes, tensors, strict=False)
    return [tensor_of(slope, tensor.dtype) for slope, tensor in pairs]


def _rms_norm(x: Any, gamma: Any, epsilon: float = 1e-6) -> Any:
    values, weights = values_of(x), values_of(gamma)
    normed, scale = REPLACEMENTS["RmsNorm"](values, weights, epsilon)
    return with_gradient(
        lambda: (tensor_of(normed, x.dtype), tensor_of(scale, ms.float32)),
        lambda slope, _: _gradients(
            REPLACEMENTS["RmsNormGrad"](values_of(slope), values, scale, weights), (x, gamma)
        ),
        x,
        gamma,
    )


def _add_rms_norm(left: Any, right: Any, gamma: Any, epsilon: float = 1e-6) -> Any:
    total = left + right
    return *_rms_norm(total, gamma, epsilon), total


def _swiglu(x: Any, dim: int = -1) -> Any:
    values = values_of(x)
    return with_gradient(
        lambda: tensor_of(REPLACEMENTS["Swiglu"](values, dim), x.dtype),
        lambda slope: _gradients([REPLACEMENTS["SwigluGrad"](values_of(slope), values, dim)], [x]),
        x,
    )


def _rotary(x: Any, cos: Any, sin: Any, mode: int = 0) -> Any:
    values, *table = map(values_of, (x, cos, sin))
    gradient = REPLACEMENTS["RotaryPositionEmbeddingGrad"]
    return with_gradient(
        lambda: tensor_of(REPLACEMENTS["RotaryPositionEmbedding"](values, *table, mode), x.dtype),
        lambda slope: _gradients(gradient(values_of(slope), *table, values, mode), (x, cos, sin)),
        x,
        cos,
        sin,
    )


def _flash_attention(query: Any, key: Any, value: Any, *others: Any) -> Any:
    """The `others` are the shift and three masks, and then the settings."""
    tensors = query, key, value
    operands, rest = list(map(values_of, tensors)), list(map(_plain, others))
    largest, total, _, output = REPLACEMENTS["FlashAttentionScore"](*operands, *rest)

    def forward() -> tuple[Any, ...]:
        statistics = (tensor_of(values, ms.float32) for values in (largest, total))
        return *statistics, tensor_of([0], query.dtype), tensor_of(output, query.dtype)

    def backward(*slopes: Any) -> list[Any]:
        saved = largest, total, None, output
        gradient = REPLACEMENTS["FlashAttentionScoreGrad"]
        found = gradient(*operands, values_of(slopes[-1]), *rest[:4], *saved, *rest[4:])
        return _gradients(found, tensors)

    return with_gradient(forward, backward, *tensors)


def _einsum(equation: str, *operands: Any) -> Any:
    tensors = operands[0] if isinstance(operands[0], tuple | list) else operands
    arrays = list(map(values_of, tensors))
    given, arrow, made = equation.replace(" ", "").partition("->")
    if not arrow:
        once = sorted(letter for letter in given if letter.isalpha() and given.count(letter) == 1)
        made = "..." * ("..." in given) + "".join(once)

    def backward(slope: Any) -> list[Any]:
        """Ones take the place of the operand, so that each of its indices stays in the equation."""
        found = []
        for at, own in enumerate(given.split(",")):
            factors = [*arrays[:at], np.ones_like(arrays[at]), *arrays[at + 1 :], values_of(slope)]
            try:
                found.append(
                    np.einsum(f"{given},{made}->{own}", *factors).reshape(arrays[at].shape)
                )
            except ValueError:
                reason = f"our replacement for Einsum lacks the gradient of `{equation}`"
                raise NotImplementedError(reason) from None
        return _gradients(found, tensors)

    result = np.einsum(f"{given}->{made}", *arrays, optimize=True)
    return with_gradient(lambda: tensor_of(result, tensors[0].dtype), backward, *tensors)


def _adam_w(
    weight: Any,
    mean: Any,
    variance: Any,
    largest: Any,
    gradient: Any,
    step: Any,
    rate: float,
    beta1: float,
    beta2: float,
    decay: float,
    eps: float,
    amsgrad: bool = False,
    maximize: bool = False,
) -> Any:
    """Its `step` counts from 0."""
    slope, count = values_of(gradient) * (-1 if maximize else 1), values_of(step).item() + 1
    first = beta1 * values_of(mean) + (1 - beta1) * slope
    second = beta2 * values_of(variance) + (1 - beta2) * slope**2
    overwrite(mean, first)
    overwrite(variance, second)
    if amsgrad:
        second = np.maximum(values_of(largest), second)
        overwrite(largest, second)
    move = first / (1 - beta1**count) / (np.sqrt(second / (1 - beta2**count)) + eps)
    overwrite(weight, values_of(weight) * (1 - rate * decay) - rate * move)
    return weight, mean, variance


def _all_finite(*tensors: Any) -> Any:
    return tensor_of(REPLACEMENTS["AllFinite"](tuple(map(values_of, leaves(tensors)))), ms.bool_)


RULES: dict[str, Callable[..., Any]] = {
    "AdamW": _adam_w,
    "AddRmsNorm": _add_rms_norm,
    "AllFinite": _all_finite,
    "Einsum": _einsum,
    "FlashAttentionScore": _flash_attention,
    "RmsNorm": _rms_norm,
    "RotaryPositionEmbedding": _rotary,
    "Swiglu": _swiglu,
}
