"""`explain`, the page and `diff` on scripts, which have no YAML layers. The scripts really run."""

import json
import re

import pytest

from report.samples import flowing, save_reports, shardcase
from shardcase.case import load_text

GRAPH = """\
import numpy as np
import mindspore as ms
from mindspore import nn, ops
from mindspore.communication import init

ms.set_context(mode=ms.GRAPH_MODE)
ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", full_batch=True)
init()


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.back = nn.Dense(32, 8, has_bias=False)
        self.front = nn.Dense(16, 32, has_bias=False)
        self.act = ops.Tanh()
        self.front.matmul.shard(((1, 1), (4, 1)))
        self.back.matmul.shard(((1, 4), (1, 4)))

    def construct(self, x):
        return self.back(self.act(self.front(x)))


Net()(ms.Tensor(np.ones((8, 16), np.float32)))
"""


@pytest.fixture(scope="module")
def folder(session, tmp_path_factory):
    folder = tmp_path_factory.mktemp("code")
    results = {}
    for name, text in {"graph": GRAPH}.items():
        (folder / f"{name}.py").write_text(text)
        yaml = f'script: {json.dumps(str(folder / name))[:-1]}.py"\nparallel: {{device_num: 4}}\n'
        (case,) = load_text(yaml, allow_import=True)
        results[name] = session.judge(case)
        assert results[name].outcome == "passed", results[name].problems
    return save_reports(results, folder)


def test_explain_takes_a_script(explain, folder):
    output = explain("", "--devices", 4, id=folder / "graph.py")
    assert "4 devices, script graph.py" in output
    assert re.findall(r"(?m)^(\S+)  \w+$", output) == ["front.matmul", "act", "back.matmul"]
    unsharded = output[output.index("Layers without a strategy") :].split("\n\n")[0]
    assert re.findall("`.*?`", unsharded) == ["`act`"]
    assert "written [[1, 1], [4, 1]] applied [[1, 1], [4, 1]]" in flowing(output)
    assert "leaves its output split [1, 4]; `act` wants [4, 1]" in flowing(output)
    assert "front.weight [8, 16] of [32, 16]" in flowing(output)


def test_the_graph_of_a_script_comes_from_its_plan(page, folder):
    page.open(folder / "run.html", "#graph")
    nodes = page.texts("g.node text:first-of-type")
    assert [name for name in nodes if "weight" not in name] == [
        "front.matmul",
        "act",
        "back.matmul",
    ]
    assert "front.weight [32, 16]" in nodes
    assert len(page.texts(".edge")) == 4
    assert "↓ AllReduce 384 bytes" in page.texts(".label text")  # 2 * 3/4 of [8, 8] float32
    page.click_on(".label")
    assert page.texts(".picked .name") == ["act"]
    page.search("tanh")
    assert page.texts(".row .id") == ["graph"]


def test_merge_makes_the_same_page_of_a_script(folder, tmp_path):
    shardcase("merge", folder / "run.json", "--html", tmp_path / "merged.html")
    assert (tmp_path / "merged.html").read_bytes() == (folder / "run.html").read_bytes()


def test_diff_does_not_count_fields_that_an_older_report_lacks(folder, tmp_path):
    report = json.loads((folder / "run.json").read_text())
    for case in report["cases"]:
        del case["fit"], case["step_time"], case["net"]["subject"]
        for plan in case["plans"]:
            del plan["memory"], plan["flops"], plan["work"]
            for each in (*plan["layers"].values(), *plan["collectives"]):
                del each["line"]
    (tmp_path / "old.json").write_text(json.dumps(report))
    for pair in (
        [tmp_path / "old.json", folder / "run.json"],
        [folder / "run.json", tmp_path / "old.json"],
    ):
        assert shardcase("diff", *pair).exit_code == 0
