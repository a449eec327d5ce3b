"""Describes a compile, so that a Python test's can be compared with that of its imported case."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from shardcase.engine.plan.observe import compile_subject
from shardcase.engine.plan.read_plan import reported_strategies
from shardcase.engine.subjects.layers.as_subject import build_for_rank
from shardcase.engine.subjects.layers.names import old_name_warnings
from shardcase.graph.communication import communicates
from shardcase.graph.nodes import ElementType, Model, Node, TensorType, Type
from shardcase.protocol.tracing import Fingerprint, Fingerprinted, FingerprintJob

_COLLECTIVE_ATTRS = ("group_rank_ids", "rank_list", "op", "dest_rank", "src_rank", "root_rank")


def run(job: FingerprintJob) -> Fingerprinted:
    (rank,) = job.ranks
    compiled = compile_subject(build_for_rank(job.program, rank))
    paths = compiled.scopes.parameters
    found = fingerprint(compiled.phase, compiled.layouts, paths, compiled.model)
    return Fingerprinted((compiled.plan,), old_name_warnings(job.program), fingerprint=found)


def fingerprint(
    phase: str, layouts: Mapping[str, Any], paths: Mapping[str, str], model: Model
) -> Fingerprint:
    operators = Counter(_operator(node, model) for graph in model.graphs for node in graph.nodes)
    strategies = Counter(
        f"{_operator_of(scope)} {strategy}"
        for scope, strategy in reported_strategies(phase).items()
    )
    return Fingerprint(
        dict(operators),
        dict(strategies),
        # Device matrix, tensor map, slice, and the split of the parallel optimizer.
        {path: str(layouts[name][:6]) for name, path in paths.items() if name in layouts},
    )


def _operator_of(scope: str) -> str:
    """A Reshard becomes an AShardIdentity, but keeps its name if a dump has shown it before."""
    name = re.sub(r"^.*/|-op[0-9]+$", "", scope)
    return "AShardIdentity" if name == "Reshard" else name


def _operator(node: Node, model: Model) -> str:
    # The compiler numbers the seeds of a Dropout through all the compiles of a process.
    inputs = node.inputs[:2] if node.op == "Dropout" else node.inputs
    operands = ", ".join(_operand(name, model) for name in inputs)
    text = f"{node.op}({operands}) -> {_type(node.type)}"
    if communicates(node, model):
        attrs = [f"{name}={node.attrs[name]}" for name in _COLLECTIVE_ATTRS if name in node.attrs]
        text += f" [{', '.join(['backward' if node.backward else 'forward', *attrs])}]"
    return text


def _operand(name: str, model: Model) -> str:
    if name in model.constants:
        return _constant(model.constants[name])
    return _type(model.type_of(name))


def _constant(value: Any) -> str:
    """Writes numbers, such as offsets and axes, in full. For a tensor, writes only its type."""
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_constant, value))})"
    if isinstance(value, ElementType):
        return value.name
    if hasattr(value, "shape"):
        return _type(TensorType(value.shape, value.dtype.name))
    return repr(value) if isinstance(value, int | float | None) else "_"


def _type(found: Type) -> str:
    if isinstance(found, tuple):
        return f"({', '.join(map(_type, found))})"
    return "_" if found is None else f"{found.dtype}{list(found.shape)}"
