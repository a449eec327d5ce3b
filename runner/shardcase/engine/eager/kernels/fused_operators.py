"""The fused operators of language models, in numpy. The graph evaluator uses the same maths."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import mindspore as ms
import numpy as np

from shardcase.engine.eager.arrays import overwrite, tensor_of, values_of, with_gradient
from shardcase.evaluate.attention import Dropout
from shardcase.evaluate.replacements import REPLACEMENTS
from shardcase.evaluate.values import Array, Unverified, leaves

_DROP_MASK, _QUERY_ENDS, _KEEP_PROB, _LAYOUT = 1, 5, 8, 13
"""Places among the operands of FlashAttentionScore that follow the value."""
_SBH, _TND = 2, 4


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
    """MindSpore gives `cos` and `sin` no gradient."""
    values, *table = map(values_of, (x, cos, sin))
    gradient = REPLACEMENTS["RotaryPositionEmbeddingGrad"]
    return with_gradient(
        lambda: tensor_of(REPLACEMENTS["RotaryPositionEmbedding"](values, *table, mode), x.dtype),
        lambda slope: _gradients(gradient(values_of(slope), *table, None, mode), [x]),
        x,
    )


def _flash_attention(query: Any, key: Any, value: Any, *others: Any) -> Any:
    """The `others` are the shift and three masks, and then the settings."""
    tensors, axis = (query, key, value), int(others[_LAYOUT] == _SBH)
    settings, keep_prob = list(map(_plain, others)), others[_KEEP_PROB]
    dropouts: Iterator[dict[str, Dropout]] = itertools.repeat({})
    if 0 < keep_prob < 1 and settings[_DROP_MASK] is None:  # or else the shared maths refuses it
        settings[_KEEP_PROB], dropouts = 1.0, _dropouts(keep_prob)
    cut = _samples(list(map(values_of, tensors)), settings, axis)
    samples = [(own, rest, next(dropouts)) for own, rest in cut]
    attend = REPLACEMENTS["FlashAttentionScore"]
    results = [attend(*own, *rest, **dropout) for own, rest, dropout in samples]

    def forward() -> tuple[Any, ...]:
        largest, total, _, outputs = zip(*results, strict=True)
        statistics = (tensor_of(np.concatenate(parts), ms.float32) for parts in (largest, total))
        output = tensor_of(np.concatenate(outputs, axis), query.dtype)
        return *statistics, tensor_of([0], ms.float32), output

    def backward(*slopes: Any) -> list[Any]:
        ends = np.cumsum([own[0].shape[axis] for own, *_ in samples])
        parts = np.split(values_of(slopes[-1]), ends[:-1], axis)
        gradient = REPLACEMENTS["FlashAttentionScoreGrad"]
        found = [
            gradient(*own, slope, *rest[:4], *saved, *rest[4:], **dropout)[:3]
            for (own, rest, dropout), slope, saved in zip(samples, parts, results, strict=True)
        ]
        return _gradients([np.concatenate(it, axis) for it in zip(*found, strict=True)], tensors)

    return with_gradient(forward, backward, *tensors)


def _dropouts(keep_prob: float) -> Iterator[dict[str, Dropout]]:
    """One for each sample. With MindSpore's generator, `recompute` drops the same weights."""

    def drop(seed: int, weights: Array) -> Array:
        kept = np.random.default_rng(seed).random(weights.shape, np.float32) < keep_prob
        return np.asarray(weights * kept / keep_prob)

    for seed in itertools.count(values_of(ms.mint.randint(0, 2**31, (1,))).item()):
        yield {"dropout": partial(drop, seed)}


def _samples(
    operands: Sequence[Array], rest: list[Any], axis: int
) -> Iterator[tuple[Sequence[Array], list[Any]]]:
    """The operands for each sample of the batch. All scores at once would take much memory."""
    query, key, _ = operands
    packed = rest[_LAYOUT] == _TND
    count = len(rest[_QUERY_ENDS]) if packed else query.shape[axis]
    ends = rest[_QUERY_ENDS : _QUERY_ENDS + 2] if packed else [range(1, count + 1)] * 2
    if (ends[0][-1], ends[1][-1]) != (query.shape[axis], key.shape[axis]):
        raise Unverified("the lengths that FlashAttentionScore gets do not add up to its operands")
    cuts = [
        np.split(x, list(at)[:-1], axis) for x, at in zip(operands, (*ends, ends[1]), strict=True)
    ]
    for number, own in enumerate(zip(*cuts, strict=True)):
        masks = [it[[number]] if np.ndim(it) == 4 and len(it) > 1 else it for it in rest[:4]]
        lengths = [(len(x),) for x in own[:2]] if packed else [None, None]
        if own[0].size:
            yield own, [*masks, rest[4], *lengths, *rest[_QUERY_ENDS + 2 :]]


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
