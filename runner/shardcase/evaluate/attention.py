"""FlashAttentionScore and its gradient, as MindSpore documents them, without the tiling."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from shardcase.evaluate.values import Array, Unverified

_BSH, _BNSD, _SBH, _BSND, _TND = range(5)
_DEFAULT_MASK, _ALL_MASK, _LEFT_UP_CAUSAL, _RIGHT_DOWN_CAUSAL, _BAND = range(5)
_STATISTICS_WIDTH = 8
_MASKED = np.finfo(np.float32).min

Dropout: TypeAlias = Callable[[Array], Array]
"""Drops some of the attention weights, the same ones in every call, and scales the others."""


def _keep_all(weights: Array) -> Array:
    return weights


@dataclass(frozen=True)
class _Settings:
    """The operands that both operators end with."""

    prefix: Any
    query_ends: Any
    key_ends: Any
    heads: int
    keep_prob: float
    scale: float
    pre_tokens: int
    next_tokens: int
    inner_precise: int
    layout: int
    sparse_mode: int

    def __post_init__(self) -> None:
        if self.keep_prob != 1:
            raise Unverified("FlashAttentionScore drops values at random", "set `keep_prob: 1.0`")
        if self.layout > _TND or self.sparse_mode > _BAND:
            raise Unverified(
                "our replacement for FlashAttentionScore lacks this layout or sparse mode"
            )

    def head_size(self, query: Array) -> int:
        return int(query.shape[-1]) // (self.heads if self.layout in (_BSH, _SBH) else 1)

    def by_head(self, values: Array, head_size: int) -> Array:
        """The tensor in the order [batch, head, position, feature]."""
        if self.layout == _BNSD:
            return values
        if self.layout in (_BSH, _SBH):
            values = values.reshape(*values.shape[:2], -1, head_size)
        values = values[None] if self.layout == _TND else values
        return values.transpose((1, 2, 0, 3) if self.layout == _SBH else (0, 2, 1, 3))

    def as_given(self, values: Array, like: Array) -> Array:
        if self.layout != _BNSD:
            values = values.transpose((2, 0, 1, 3) if self.layout == _SBH else (0, 2, 1, 3))
        return values.reshape(*like.shape[:-1], -1)

    def hidden(self, mask: Array | None, queries: int, keys: int) -> Array:
        """Which keys each query may not see."""
        if self.layout != _TND:
            return self._hidden_in_sequence(mask, queries, keys)
        hidden = np.ones((queries, keys), bool)
        rows, columns = [0, *map(int, self.query_ends)], [0, *map(int, self.key_ends)]
        if rows != sorted(rows) or rows[-1] != queries:
            raise Unverified(
                "the lengths that FlashAttentionScore gets do not add up to its queries"
            )
        for top, bottom, left, right in zip(rows, rows[1:], columns, columns[1:], strict=False):
            part = self._hidden_in_sequence(mask, bottom - top, right - left)
            hidden[top:bottom, left:right] = part
        return hidden

    def _hidden_in_sequence(self, mask: Array | None, queries: int, keys: int) -> Array:
        if mask is None:
            return np.zeros((queries, keys), bool)
        given = mask[..., :queries, :keys] != 0
        if self.sparse_mode == _ALL_MASK:
            return np.asarray(given)
        ahead = np.arange(keys) - np.arange(queries)[:, None]
        if self.sparse_mode in (_RIGHT_DOWN_CAUSAL, _BAND):
            ahead -= keys - queries
        if self.sparse_mode in (_LEFT_UP_CAUSAL, _RIGHT_DOWN_CAUSAL):
            return ahead > 0  # in these modes the mask is a fixed triangle
        outside = (ahead > self.next_tokens) | (-ahead > self.pre_tokens)
        return np.asarray(outside if self.sparse_mode == _BAND else outside | given)


def _operands(settings: _Settings, query: Array, key: Array, value: Array) -> tuple[Array, ...]:
    """The operands by head, with a key and a value for each of the query's heads."""
    q, k, v = (settings.by_head(x, settings.head_size(query)) for x in (query, key, value))
    if q.shape[1] != settings.heads or settings.heads % k.shape[1]:
        raise Unverified(f"FlashAttentionScore has {q.shape[1]} heads, not {settings.heads}")
    return q, *(np.repeat(x, settings.heads // x.shape[1], axis=1) for x in (k, v))


def _scores(
    settings: _Settings, q: Array, k: Array, shift: Array | None, mask: Array | None
) -> tuple[Array, Array]:
    scores = q @ k.swapaxes(2, 3)
    if shift is not None:
        scores += shift
    scores *= settings.scale
    hidden = settings.hidden(mask, *scores.shape[2:])
    if hidden.any():
        np.copyto(scores, _MASKED, where=hidden)
    return scores, hidden


def flash_attention(
    query: Array,
    key: Array,
    value: Array,
    shift: Array | None,
    _drop_mask: Any,
    _padding_mask: Any,
    mask: Array | None,
    *others: Any,
    dropout: Dropout = _keep_all,
) -> tuple[Array | None, ...]:
    settings = _Settings(*others)
    q, k, v = _operands(settings, query, key, value)
    scores, _ = _scores(settings, q, k, shift, mask)
    largest = scores.max(-1, keepdims=True)
    scores -= largest
    weights = np.exp(scores, out=scores)
    total = weights.sum(-1, keepdims=True)
    statistics = [np.repeat(x, _STATISTICS_WIDTH, -1) for x in (largest, total)]
    if settings.layout == _TND:
        statistics = [x[0].swapaxes(0, 1) for x in statistics]
    return *statistics, None, settings.as_given(dropout(weights) @ v / total, query)


def flash_attention_grad(
    query: Array,
    key: Array,
    value: Array,
    slope: Array,
    shift: Array | None,
    _drop_mask: Any,
    _padding_mask: Any,
    mask: Array | None,
    largest: Array,
    total: Array,
    _softmax: Any,
    output: Array,
    *others: Any,
    dropout: Dropout = _keep_all,
) -> tuple[Array | None, ...]:
    """Trusts the statistics that it is given: in ring attention they cover other ranks' keys."""
    settings = _Settings(*others)
    q, k, v = _operands(settings, query, key, value)
    d_out, out = (settings.by_head(x, settings.head_size(query)) for x in (slope, output))
    if settings.layout == _TND:
        largest, total = (x.swapaxes(0, 1)[None] for x in (largest, total))
    scores, hidden = _scores(settings, q, k, shift, mask)
    weights = np.exp(scores - largest[..., :1]) / total[..., :1]
    d_weights = dropout(d_out @ v.swapaxes(2, 3)) - (d_out * out).sum(-1, keepdims=True)
    d_scores = np.where(hidden, 0, weights * d_weights * settings.scale)
    shared_heads = settings.by_head(key, settings.head_size(query)).shape[1]

    def pooled(values: Array) -> Array:
        return np.asarray(values.reshape(len(values), shared_heads, -1, *values.shape[2:]).sum(2))

    return (
        settings.as_given(d_scores @ k, query),
        settings.as_given(pooled(d_scores.swapaxes(2, 3) @ q), key),
        settings.as_given(pooled(dropout(weights).swapaxes(2, 3) @ d_out), value),
        None,  # the device's kernel gives the shift no gradient either
    )
