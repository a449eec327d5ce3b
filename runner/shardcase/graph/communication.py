"""Whether a node communicates, and with which ranks, even if we do not know its operator."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, TypeAlias

from shardcase.graph.nodes import Model, Node
from shardcase.protocol.plan import COLLECTIVES

Groups: TypeAlias = Callable[[str | None], Sequence[int]]
"""Gives the ranks of a communication group. Raises ValueError for an unknown name."""

PEER_ATTRIBUTES = {"Send": "dest_rank", "Receive": "src_rank"}

_GROUP = re.compile(r"(\w+_)?(group|hcom)(_\w+)?")
_OTHER_RANKS = re.compile(r"\w*(world_size|rank_size|_ranks|rank_ids)|(src|dest|root)_rank|\w+_pe")
_SIGNAL = "signal_offset"  # a place in memory that other ranks write to

MARKERS = frozenset({"_MirrorOperator", "_MirrorMicroStepOperator", "_MirrorMiniStepOperator"})
"""Operators that name a group, but only pass their operand on. Their gradients communicate."""

_WITHOUT_GROUP = frozenset({"EmbeddingLookupCommGrad"})  # it gathers over the hosts


def communicates(node: Node, model: Model) -> bool:
    if node.op in COLLECTIVES or node.op in _WITHOUT_GROUP:
        return True
    if node.op in MARKERS:
        return False
    return any(names_other_ranks(name, value) for name, value in rank_settings(node, model).items())


def group_of(node: Node, model: Model, groups: Groups) -> tuple[int, ...]:
    """The ranks in the communication group of a collective."""
    name = rank_settings(node, model).get("group")
    # A device goes by the name. For a group that the user's code has made, the compiler's
    # `group_rank_ids` are those of the whole world.
    if isinstance(name, str) and not name.endswith("_world_group"):
        with suppress(ValueError):
            return tuple(groups(name))
    return tuple(node.attrs.get("group_rank_ids") or groups(name))


def names_other_ranks(name: str, value: object) -> bool:
    """Whether an attribute or operand does. A convolution's `group` is a number, and does not."""
    if _GROUP.fullmatch(name):
        kinds = (str, tuple, list) if name == "group" else (str,)
        return isinstance(value, kinds) and bool(value)
    return _is_about_ranks(name)


def rank_settings(node: Node, model: Model) -> Mapping[str, Any]:
    """The attributes and operands that may name ranks. None if it is not a constant."""
    found = {name: node.attrs[name] for name in node.attrs if _is_about_ranks(name)}
    for index, name in _rank_operands(node.primitive.operand_names):
        if index < len(node.inputs):
            found[name] = model.constants.get(node.inputs[index])
    return found


@cache
def _is_about_ranks(name: str) -> bool:
    return bool(_GROUP.fullmatch(name) or _OTHER_RANKS.fullmatch(name)) or name == _SIGNAL


@cache
def _rank_operands(names: tuple[str, ...]) -> tuple[tuple[int, str], ...]:
    return tuple((index, name) for index, name in enumerate(names) if _is_about_ranks(name))
