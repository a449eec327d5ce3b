"""Finds the Python line behind each operator, and behind each collective that it causes.

Only the dumps have lines, and in them only the nodes that the user's code has made.
"""

import re
from collections.abc import Iterable

from shardcase.engine.plan.code_lines import call_sites, short
from shardcase.engine.plan.dump import DumpedNode
from shardcase.graph.nodes import PLUMBING
from shardcase.graph.scopes import ADDED_NODE_ID, Scopes

_REMEMBERED = 64  # so that long chains take linear time
_ADDED = re.compile(rf'\b{ADDED_NODE_ID}: "(\w+)"')
_NODE_ID = re.compile(r"%\d+")


def line_of(node: DumpedNode, scopes: Scopes) -> str | None:
    site = node.own_call if scopes.folder is not None else None
    return short(site, scopes.folder or "") if site else None


def path_of(node: DumpedNode, scopes: Scopes) -> str | None:
    """The layer around a node. The operators of a step that is a function have no scope."""
    path = scopes.path(node.scope, node.instance_name)
    if path is None and scopes.folder is not None:
        return scopes.layer_at((site.file, site.line) for site in call_sites(node.traceback))
    return path


def note_lines(nodes: Iterable[DumpedNode], scopes: Scopes) -> None:
    """Tells `scopes` the lines and layers of the nodes that the compiler has added."""
    if scopes.folder is None:
        return
    sources: dict[str, DumpedNode | None] = {}
    waiting: dict[str, list[DumpedNode]] = {}  # the redistributions that a value has passed
    for node in nodes:
        operands = _NODE_ID.findall(node.operands)
        passed = [added for operand in operands for added in waiting.get(operand, ())]
        source = sources.get(operands[0]) if operands else None
        name = node.instance_name
        sources[node.id], waiting[node.id] = None, []
        if "forward_op" in name and source:
            sources[node.id] = source
            _note(node, source, scopes)
        elif "redistribution" in name:
            waiting[node.id] = [*passed, node]
        elif node.op in PLUMBING - {"UpdateState"}:
            sources[node.id], waiting[node.id] = source, passed[-_REMEMBERED:]
        elif node.traceback:
            sources[node.id] = node
            for added in passed:
                _note(added, node, scopes)
            if name and (line := line_of(node, scopes)):
                scopes.add_line((node.scope, name), line)


def _note(added: DumpedNode, cause: DumpedNode, scopes: Scopes) -> None:
    if found := _ADDED.search(added.text):
        scopes.causes[found[1]] = path_of(cause, scopes), line_of(cause, scopes)
