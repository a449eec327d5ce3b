"""Tells whether a node of a final graph communicates, even if we do not know its operator."""

import inspect
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from mindspore.ops.auto_generate import gen_ops_prim

from shardcase.graph.nodes import Model, Node
from shardcase.protocol.plan import COLLECTIVES

_GROUP = re.compile(r"(\w+_)?(group|hcom)(_\w+)?")
_OTHER_RANKS = re.compile(r"\w*(world_size|rank_size|_ranks|rank_ids)|(src|dest|root)_rank|\w+_pe")
_SIGNAL = "signal_offset"  # a place in memory that other ranks write to

MARKERS = frozenset({"_MirrorOperator", "_MirrorMicroStepOperator", "_MirrorMiniStepOperator"})
"""They name a group but only hand their operand on. Their gradients are ordinary collectives."""

_WITHOUT_GROUP = frozenset({"EmbeddingLookupCommGrad"})  # it gathers over the hosts


def communicates(node: Node, model: Model) -> bool:
    if node.op in COLLECTIVES or node.op in _WITHOUT_GROUP:
        return True
    if node.op in MARKERS:
        return False
    return any(names_other_ranks(name, value) for name, value in rank_settings(node, model).items())


def names_other_ranks(name: str, value: object) -> bool:
    """Of an attribute or operand. A convolution's `group` is a number, and names no ranks."""
    if _GROUP.fullmatch(name):
        kinds = (str, tuple, list) if name == "group" else (str,)
        return isinstance(value, kinds) and bool(value)
    return _is_about_ranks(name)


def rank_settings(node: Node, model: Model) -> Mapping[str, Any]:
    """The attributes and operands that may name ranks. One that is no constant is None."""
    found = {name: node.attrs[name] for name in node.attrs if _is_about_ranks(name)}
    for index, name in _rank_operands(node.op):
        if index < len(node.inputs):
            found[name] = model.constants.get(node.inputs[index])
    return found


@cache
def _is_about_ranks(name: str) -> bool:
    return bool(_GROUP.fullmatch(name) or _OTHER_RANKS.fullmatch(name)) or name == _SIGNAL


@cache
def _rank_operands(op: str) -> tuple[tuple[int, str], ...]:
    """In a graph, a generated operator takes the arguments of its call, then of its constructor."""
    methods = vars(getattr(gen_ops_prim, op, object))
    names = [
        name
        for method in ("__call__", "__init__")
        if inspect.isfunction(methods.get(method))
        for name in list(inspect.signature(methods[method]).parameters)[1:]
    ]
    return tuple((index, name) for index, name in enumerate(names) if _is_about_ranks(name))
