"""The collectives of a final graph: their ranks, bytes and causes. docs/plans.md has the rules."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from shardcase.engine.plan import traffic
from shardcase.engine.plan.communication import names_other_ranks, rank_settings
from shardcase.engine.plan.scopes import Scopes, common_layer, is_bare
from shardcase.engine.plan.walk import Execution, Walk
from shardcase.engine.virtual.devices import cluster
from shardcase.graph.nodes import Model, Node
from shardcase.protocol.plan import ANY_PART, COLLECTIVES, Collective

_PEERS = {"Send": "dest_rank", "Receive": "src_rank"}


@dataclass(frozen=True)
class _Cause:
    role: str
    layer: str | None
    source: str | None
    possible_layers: tuple[str, ...]


def collectives(walk: Walk, model: Model, scopes: Scopes) -> Iterator[Collective]:
    """One for each execution of a node that communicates, whether we know its operator or not."""
    forward: dict[Any, _Cause] = {}
    for execution in walk.collectives:
        node = execution.node
        cause = _sure_cause(execution, scopes, walk.copies)
        twin = execution.copy, node.primal_attrs.get("forward_comm_node_unique_id")
        if twin[1] and node.backward:  # its own operands are gradients, which name no cause
            cause = forward.get(twin, cause)
        elif twin[1]:
            forward[twin] = cause
        operands = traffic.operands(node, model)
        ranks = _ranks(node, model) if node.op in COLLECTIVES else _ranks_named(node, model)
        try:
            sent, uncounted = traffic.bytes_sent(node, model, ranks, cluster.rank), None
        except traffic.UncountableError as error:
            sent, uncounted = None, error.cause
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
        )


def _backward(node: Node) -> bool:
    """A recomputed forward collective runs in the backward pass; so do gradient reducers."""
    return node.backward or node.recomputed or "grad_reducer-" in node.scope


def _sure_cause(execution: Execution, scopes: Scopes, copies: Collection[str]) -> _Cause:
    """Where the graph leaves several layers open, it names them all and charges none."""
    role, layer, source = _cause(execution, scopes)
    if execution.after_bare_node or scopes.possible_layers(source, copies):
        source = None
    possible = scopes.possible_layers(layer, copies)
    if bare_role := _role_for_bare_node(execution, role):
        ends = (None, None) if execution.node.backward else (execution.source, execution.user)
        if owners := scopes.may_have_bare_nodes(*ends):
            role, possible = bare_role, owners
    if possible:
        layer = common_layer(possible)
    exact = len(possible) == 1 and not possible[0].endswith(ANY_PART)
    return _Cause(role, layer, source, () if exact else possible)


def _role_for_bare_node(execution: Execution, role: str) -> str | None:
    """Its role, if what caused it is a node without a scope."""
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
    """Its role, the layer or parameter that caused it, and whose value it moves."""
    node, layer = execution.node, execution.layer
    name = node.instance_name
    moved = None if node.backward else execution.source
    owner = scopes.parameter(node.primal_attrs.get("mirror_user_id", ""))
    owner = owner and scopes.in_copy(owner, execution.copy)
    if "parallel_optimizer" in name:
        return "parallel_optimizer", owner or moved or layer, None
    # The nodes that replace an operator inherit its weight's name, so that name proves nothing.
    if "mirror" in name.lower() or "/Grad__Mirror" in node.scope:
        return "gradient", owner or layer, None
    if "grad_reducer-" in node.scope:
        return "gradient", execution.user, None
    written = scopes.parts.layers.get(layer or "")
    if written and written.layer.kind == "op" and _same_kind(written.layer.target, node):
        return "written", layer, None
    if node.op in _PEERS and layer is None:
        return "pipeline", execution.source if node.op == "Send" else execution.user, None
    if "redistribution" in name:
        if layer is None and execution.user is None:
            return "output", execution.source, moved
        inside = layer is None or (execution.user or "").startswith(f"{layer}.")
        return "redistribution", execution.user if inside else layer, moved
    if layer is None:
        return "other", None, None
    return ("partial_result" if "forward_op" in name else "operator"), layer, None


def _same_kind(operator: str, node: Node) -> bool:
    """Whether the layer is itself a collective, and this node it or its gradient."""
    if operator not in COLLECTIVES:
        return operator == node.op
    ours = node.instance_name in ("op", "gradop") or f"/Grad_{operator}/" in node.scope
    return ours or (operator == node.op and not node.instance_name)


def _ranks(node: Node, model: Model) -> tuple[int, ...]:
    attrs = node.attrs
    if node.op.startswith("NeighborExchange"):
        neighbours = {*attrs["send_rank_ids"], *attrs["recv_rank_ids"]} - {-1}
        return tuple(sorted({cluster.rank, *neighbours}))
    name = rank_settings(node, model).get("group")
    group = tuple(attrs.get("group_rank_ids") or cluster.members(name))
    if node.op in _PEERS:
        index = attrs[_PEERS[node.op]]
        peer = group[index] if index < len(group) else index
        return tuple(sorted((cluster.rank, peer)))
    return group


def _ranks_named(node: Node, model: Model) -> tuple[int, ...]:
    """The members of the groups that an unknown operator names. Empty if we can't tell."""
    ranks: set[int] = set()
    for name, value in rank_settings(node, model).items():
        if isinstance(value, str) and names_other_ranks(name, value):
            try:
                ranks.update(cluster.members(value))
            except ValueError:
                return ()
    return tuple(sorted(ranks))
