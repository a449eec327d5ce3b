"""The collectives of a final graph: their ranks, bytes and causes. docs/plans.md has the rules."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from shardcase.graph import traffic
from shardcase.graph.communication import (
    PEER_ATTRIBUTES,
    Groups,
    group_of,
    names_other_ranks,
    rank_settings,
)
from shardcase.graph.nodes import Model, Node
from shardcase.graph.scopes import (
    ADDED_NODE_ID,
    LayerCode,
    Scopes,
    common_layer,
    is_bare,
    is_inside,
)
from shardcase.graph.walk import Execution, Walk
from shardcase.protocol.plan import ANY_PART, COLLECTIVES, Collective


@dataclass(frozen=True)
class _Cause:
    role: str
    layer: str | None
    source: str | None
    possible_layers: tuple[str, ...]
    line: str | None


def collectives(walk: Walk, scopes: Scopes, rank: int, groups: Groups) -> Iterator[Collective]:
    """A collective for each execution of a node that communicates, even of an unknown operator."""
    model = walk.model
    forward: dict[Any, _Cause] = {}
    for execution in walk.collectives:
        node = execution.node
        cause = _sure_cause(execution, scopes, walk.copies)
        pair = execution.copy, node.primal_attrs.get(ADDED_NODE_ID)
        if pair[1] and node.backward:  # its own operands are gradients, which name no cause
            cause = forward.get(pair, cause)
        elif pair[1]:
            forward[pair] = cause
        operands = traffic.operands(node, model)
        known = node.op in COLLECTIVES
        ranks = _ranks(node, model, rank, groups) if known else _ranks_named(node, model, groups)
        try:
            sent, uncounted = traffic.bytes_sent(node, model, ranks, rank), None
        except traffic.UncountableError as error:
            sent, uncounted = None, error.cause
        if sent and walk.is_in_loop(execution.graphs):
            sent, uncounted = None, "in_a_loop"
        yield Collective(
            op=node.op,
            ranks=ranks,
            bytes=sent,
            direction="backward" if _backward(node) else "forward",
            layer=cause.layer,
            role=cause.role,
            shape=operands[0].shape if operands else (),
            dtype=operands[0].dtype if operands else "",
            source=cause.source,
            uncounted=uncounted,
            possible_layers=cause.possible_layers,
            line=cause.line,
        )


def _backward(node: Node) -> bool:
    """A recomputed forward collective runs in the backward pass; so do gradient reducers."""
    return node.backward or node.recomputed or "grad_reducer-" in node.scope


def _sure_cause(execution: Execution, scopes: Scopes, copies: Collection[str]) -> _Cause:
    """If any of several layers may be the cause, this names them all and charges none."""
    role, layer, source = _cause(execution, scopes)
    if execution.after_bare_node or scopes.possible_layers(source, copies):
        source = None
    possible = scopes.possible_layers(layer, copies)
    if not scopes.cause(execution.node)[0] and (bare_role := _role_for_bare_node(execution, role)):
        ends = (None, None) if execution.node.backward else (execution.source, execution.user)
        if owners := scopes.may_have_bare_nodes(*ends):
            role, possible = bare_role, owners
    if possible:
        layer = common_layer(possible)
    exact = len(possible) == 1 and not possible[0].endswith(ANY_PART)
    line = scopes.line(execution.node, layer)
    return _Cause(role, layer or None, source or None, () if exact else possible, line)


def _role_for_bare_node(execution: Execution, role: str) -> str | None:
    """The collective's role if a node without a scope caused it, and None otherwise."""
    node = execution.node
    if role in ("redistribution", "output") and execution.before_bare_node:
        return "redistribution" if execution.layer is None else None
    if role == "output" or (role == "pipeline" and node.op == "Send"):
        return role if execution.after_bare_node else None
    if role == "pipeline":
        return role if execution.before_bare_node else None
    if role == "other" and is_bare(node.scope) and execution.after_bare_node:
        return "partial_result" if "forward_op" in node.instance_name else "operator"
    return None


def _cause(execution: Execution, scopes: Scopes) -> tuple[str, str | None, str | None]:
    """The collective's role, the layer or parameter that caused it, and whose value it moves."""
    node, layer = execution.node, execution.layer
    if layer is None:  # an operator that a function calls has no scope, but its line names it
        layer = scopes.cause(node)[0]
    name = node.instance_name
    moved = None if node.backward else execution.source
    owner = scopes.parameters.get(node.primal_attrs.get("mirror_user_id", ""))
    owner = owner and scopes.in_copy(owner, execution.copy)
    if "parallel_optimizer" in name:
        return "parallel_optimizer", owner or moved or layer, None
    # The nodes that replace an operator inherit its weight's name, so that name proves nothing.
    if "mirror" in name.lower() or "/Grad__Mirror" in node.scope:
        return "gradient", owner or layer, None
    if "grad_reducer-" in node.scope:
        return "gradient", execution.user, None
    code = scopes.layers.get(layer or "")
    if code and code.kind == "operator" and _is_written(code, node):
        return "written", layer, None
    if node.op in PEER_ATTRIBUTES and layer is None:
        return "pipeline", execution.source if node.op == "Send" else execution.user, None
    if "redistribution" in name:
        if layer is None and execution.user is None:
            return "output", execution.source, moved
        inside = layer is None or is_inside(execution.user or "", layer)
        return "redistribution", execution.user if inside else layer, moved
    if not layer and "forward_op" in name and scopes.is_root_primitive(moved):
        return "partial_result", moved, None  # the root has no name, but its primitives have
    if layer is None:
        return "other", None, None
    return ("partial_result" if "forward_op" in name else "operator"), layer, None


def _is_written(code: LayerCode, node: Node) -> bool:
    """Whether the layer is itself a collective, and this node is that or its gradient."""
    operator, name = code.target, code.instance_name
    if operator not in COLLECTIVES:
        return operator == node.op
    ours = node.instance_name in (name, f"grad{name}") or f"/Grad_{operator}/" in node.scope
    return ours or (operator == node.op and not node.instance_name)


def _ranks(node: Node, model: Model, rank: int, groups: Groups) -> tuple[int, ...]:
    attrs = node.attrs
    if node.op.startswith("NeighborExchange"):
        neighbours = {*attrs["send_rank_ids"], *attrs["recv_rank_ids"]} - {-1}
        return tuple(sorted({rank, *neighbours}))
    group = group_of(node, model, groups)
    if node.op in PEER_ATTRIBUTES:
        index = attrs[PEER_ATTRIBUTES[node.op]]
        peer = group[index] if index < len(group) else index
        return tuple(sorted((rank, peer)))
    return group


def _ranks_named(node: Node, model: Model, groups: Groups) -> tuple[int, ...]:
    """The members of the groups that an unknown operator names. Empty if one is not known."""
    ranks: set[int] = set()
    for name, value in rank_settings(node, model).items():
        if isinstance(value, str) and names_other_ranks(name, value):
            try:
                ranks.update(groups(value))
            except ValueError:
                return ()
    return tuple(sorted(ranks))
