"""Checks of a test that become expectations. Each must fail when the sharding changes."""

from pathlib import PurePath

import pytest
import yaml

from shardcase.case import load_text
from shardcase.convert.importer.importing import import_file

TEST = """\
import mindspore as ms
import numpy as np
from mindspore import nn, ops
from mindspore.common.api import _cell_graph_executor as executor

class ParallelValidator:
    # It has the methods and the fields of the one in MindSpore's tests, in a simpler form.
    def __init__(self, net, phase):
        self._parameter_layout_dict = net.parameter_layout_dict
        self._graph_info_dict = executor._graph_executor.get_parallel_graph_info(phase)

    def check_parameter_shape(self, name, shape):
        return self._parameter_layout_dict[name][2] == shape

    def check_node_inputs(self, node, inputs, graph_id=0):
        return self._graph_info_dict[f"@graph_{graph_id}"][node]["inputs"] == inputs

    def check_node_inputs_has(self, node, inputs, graph_id=0):
        return set(inputs) <= set(self._graph_info_dict[f"@graph_{graph_id}"][node]["inputs"])

    def check_node_attrs(self, node, attrs, graph_id=0):
        return attrs.items() <= self._graph_info_dict[f"@graph_{graph_id}"][node]["attrs"].items()

class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.matmul = ops.MatMul().shard(((1, 2), (2, 4)))
        self.relu = ops.ReLU().shard(((1, 1),))
        self.w = ms.Parameter(np.ones((32, 64), np.float32), "w")

    def construct(self, x):
        return self.relu(self.matmul(x, self.w))

def test_net():
    ms.set_auto_parallel_context(
        parallel_mode="semi_auto_parallel", device_num=8, dataset_strategy=((1, 2),)
    )
    net = Net()
    assert net.w.shape == (32, 64)  # before the compile
    phase, _ = executor.compile(net, ms.Tensor(np.ones((16, 16), np.float32)))
    validator = ParallelValidator(net, phase)
    assert net.w.shape == (16, 16)
    assert validator.check_parameter_shape("x", [16, 16])
    assert validator.check_node_inputs(
        "Split-0", ["AllGather-0", 0, 4]
    )
    for node, operand in [("AllReduce-0", "MatMul-0"), ("ReLU-0", "Concat-0")]:
        assert validator.check_node_inputs_has(node, [operand])
    assert validator.check_node_attrs("AllReduce-0", {"op": "sum", "rank_list": "(0, 4)"})
    assert not validator.check_node_inputs_has("ReLU-0", ["MatMul-0"])  # a denial
    assert validator.check_node_inputs_has("ReLU-0", [])  # it can't fail
"""


@pytest.fixture(scope="module")
def imported(session, tmp_path_factory):
    file = tmp_path_factory.mktemp("checks") / "test_net.py"
    file.write_text(TEST)
    found = import_file(session, file, PurePath("net"))
    assert [test.reason for test in found.tests] == [""], found.problem
    return found


def test_only_what_a_case_can_not_say_is_dropped(imported):
    (test,) = imported.tests
    comments = [TEST.splitlines()[check.line - 1].partition("# ")[2] for check in test.dropped]
    assert comments == ["before the compile", "a denial", "it can't fail"]
    assert len(test.carried) == 6


def test_the_checks_become_expectations(imported):
    (text,) = imported.texts.values()
    expect = yaml.safe_load(text)["expect"]
    assert expect["slices"] == {"w": [16, 16]}
    assert list(expect["layouts"]) == ["x"]
    assert [entry.pop("graph") for entry in expect["operators"]] == ["sharded"] * 4
    assert expect["operators"] == [
        {"op": "Split", "inputs": [{"op": "AllGather"}, 0, 4]},
        {"op": "AllReduce", "inputs": [{"op": "MatMul"}]},
        {"op": "ReLU", "inputs": [{"op": "Concat"}]},
        {"op": "AllReduce", "attrs": {"op": "sum", "rank_list": [0, 4]}},
    ]


def test_each_of_them_fails_for_another_sharding(session, imported):
    (text,) = imported.texts.values()
    data = yaml.safe_load(text)
    data["layers"]["matmul"]["strategy"] = [[1, 1], [1, 1]]
    data["parallel"]["dataset_strategy"] = [[1, 1]]
    data["expect"] = {key: data["expect"][key] for key in ("slices", "layouts", "operators")}
    (case,) = load_text(yaml.safe_dump(data, sort_keys=False))
    result = session.judge(case)
    assert (result.outcome, len(result.problems)) == ("failed", 6)
