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

EAGER = """\
import mindspore as ms
from mindspore import mint
from mindspore.mint import distributed

distributed.init_process_group()
x = mint.ones((4, 8), dtype=ms.float32)
for _ in range(3):
    distributed.all_reduce(x)
x.clone()
"""


@pytest.fixture(scope="module")
def folder(session, tmp_path_factory):
    folder = tmp_path_factory.mktemp("code")
    results = {}
    for name, text in {"graph": GRAPH, "eager": EAGER}.items():
        (folder / f"{name}.py").write_text(text)
        keys = {"script": str(folder / f"{name}.py"), "parallel": {"device_num": 4}}
        (case,) = load_text(json.dumps(keys), allow_import=True)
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
    assert "act Tanh line graph.py:21" in flowing(output)
    assert "front.weight [8, 16] of [32, 16]" in flowing(output)


def test_the_graph_of_a_script_comes_from_its_plan(page, folder):
    page.open(folder / "run.html", "#graph")
    nodes = page.texts("g.node text:first-of-type")
    assert [name for name in nodes if "weight" not in name] == [
        "front.matmul",
        "act",
        "back.matmul",
        "output",  # the AllReduce of `back.matmul` comes after it, and not on an operand's edge
    ]
    assert "front.weight [32, 16]" in nodes
    assert len(page.texts(".edge")) == 5
    assert "↓ AllReduce 384 bytes" in page.texts(".label text")  # 2 * 3/4 of [8, 8] float32
    page.click_on(".label")
    assert page.texts(".picked .name") == ["act"]
    page.search("tanh")
    assert page.texts(".row .id") == ["graph"]


def test_explain_lists_what_an_eager_rank_calls(explain, folder):
    output = flowing(explain("", "--devices", 4, id=folder / "eager.py"))
    assert "script eager.py on eager ranks" in output
    # A ring of 4 sends 2 * 3/4 of the 128 bytes.
    assert "AllReduce, ranks 0-3, sends 192 bytes, 3 times eager.py:8: the code calls it" in output
    assert "own maths stood in for Clone" in output
    assert "holds" not in output
    assert "stimate" not in output


def test_the_page_lists_what_an_eager_rank_calls(page, folder):
    page.open(folder / "run.html", "#eager")
    assert page.texts(".collective p") == [
        "forward, ranks 0-3, sends 192 bytes, 3 times",
        "eager.py:8: the code calls it",
    ]
    assert "Note: shardcase's own maths stood in for Clone" in page.texts(".facts")
    assert page.texts(".graph, .memory") == []


def test_diff_shows_the_line_of_a_new_collective_but_not_a_moved_line(folder, tmp_path):
    text = (folder / "run.json").read_text()
    (tmp_path / "moved.json").write_text(text.replace("eager.py:8", "eager.py:9"))
    assert shardcase("diff", folder / "run.json", tmp_path / "moved.json").exit_code == 0
    report = json.loads(text)
    report["cases"][1]["plans"][0].update(collectives=[], replaced=[])
    (tmp_path / "fewer.json").write_text(json.dumps(report))
    output = shardcase("diff", tmp_path / "fewer.json", folder / "run.json").output
    assert "+ 3 x AllReduce, forward, ranks 0-3, 192 bytes (eager.py:8)" in output
    assert "replaced operators [] -> [Clone]" in output


def test_junit_names_the_replaced_operators(folder, tmp_path):
    shardcase("merge", folder / "run.json", "--junit", tmp_path / "run.xml")
    assert "stood in for Clone" in (tmp_path / "run.xml").read_text()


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
