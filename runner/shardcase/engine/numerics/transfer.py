"""Packs a final graph, or arrays, so that another worker can use them. Unpacking runs no code."""

import io
import zlib
from base64 import b64decode, b64encode
from collections.abc import Mapping

import numpy as np
from mindspore.train import mind_ir_pb2

from shardcase.engine.numerics.final_rank import FinalRank
from shardcase.engine.plan.mindir import read_model
from shardcase.engine.plan.read_plan import CompiledRank
from shardcase.engine.virtual import devices
from shardcase.evaluate.values import Array
from shardcase.graph.scopes import Scopes
from shardcase.protocol.graph_jobs import RankGraph


def packed_rank(compiled: CompiledRank) -> RankGraph:
    """Call it before the process becomes another rank."""
    executor, scopes = devices.executor()._graph_executor, compiled.scopes
    exported = executor.get_func_graph_proto(compiled.phase, "mind_ir", False)
    proto = mind_ir_pb2.ModelProto.FromString(exported)
    for parameter in proto.graph.parameter:
        parameter.ClearField("raw_data")
    used = dict.fromkeys(node.scope for node in compiled.model.nodes.values())
    return RankGraph(
        compiled.plan,
        _as_text(proto.SerializePartialToString()),
        {scope: scopes.path(scope) for scope in used},
        dict(scopes.parameters),
        dict(scopes.lazy_layers),
        dict(scopes.lazy_in_trees),
        dict(compiled.layouts),
        devices.cluster.size,
        {name: tuple(ranks) for name, ranks in devices.cluster.groups.items()},
    )


def unpacked_rank(graph: RankGraph) -> FinalRank:
    cluster = devices.Cluster(graph.devices, graph.plan.rank, dict(graph.groups))
    model = read_model(_as_bytes(graph.mindir))
    return FinalRank(graph.plan, model, _KnownScopes(graph), graph.layouts, cluster)


def packed_arrays(arrays: Mapping[str, Array]) -> str:
    file = io.BytesIO()
    np.savez(file, np.array(list(arrays), str), *arrays.values())
    return _as_text(file.getvalue())


def unpacked_arrays(text: str) -> dict[str, Array]:
    with np.load(io.BytesIO(_as_bytes(text)), allow_pickle=False) as file:
        names, *arrays = file.values()
    return dict(zip(names.tolist(), arrays, strict=True))


class _KnownScopes(Scopes):
    """Gives the paths that the worker which compiled the graph has found."""

    def __init__(self, graph: RankGraph) -> None:
        super().__init__({}, graph.parameters, {}, graph.lazy_layers)
        self.lazy_in_trees, self._found = graph.lazy_in_trees, graph.paths

    def path(self, scope: str, instance_name: str = "") -> str | None:
        return self._found.get(scope)


def _as_text(data: bytes) -> str:
    return b64encode(zlib.compress(data, 1)).decode()


def _as_bytes(text: str) -> bytes:
    return zlib.decompress(b64decode(text))
