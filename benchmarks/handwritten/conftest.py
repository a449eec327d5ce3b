"""The baseline of benchmarks/speed.py gets the virtual devices, and nothing else of shardcase."""

import json
import os
from pathlib import Path

import pytest

from shardcase.engine.virtual import devices

devices.attach()


@pytest.fixture
def record(request):
    """Keeps a plan, in the untimed run that compares it with shardcase's."""
    folder = os.environ.get("PLANS_FOLDER")

    def keep(net, phase):
        if folder:
            name = request.node.callspec.id
            Path(folder, f"{name}.json").write_text(json.dumps(plan_of(net, phase)))

    return keep


def plan_of(net, phase):
    from shardcase.engine.plan.mindir import read_model
    from shardcase.graph.calls import executions
    from shardcase.protocol.plan import COLLECTIVES

    native = devices.executor()._graph_executor
    model = read_model(native.get_func_graph_proto(phase, "mind_ir", False))
    return {
        "strategies": sorted(
            strategy
            for name, strategy in native.get_strategy(phase).items()
            if "Virtual" not in name
        ),
        "slices": {w.name: w.shape for w in model.parameters.values() if w.name.startswith("w")},
        "collectives": sorted(
            (node.op, node.attrs["group_rank_ids"], model.type_of(node.inputs[0]).shape)
            for node in executions(model)
            if node.op in COLLECTIVES
        ),
    }
