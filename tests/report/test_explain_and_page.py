"""`explain` and the page, on what the real compiler makes. One file, to share the compiles."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from report.samples import (
    HOSTILE,
    entry,
    flowing,
    hostile_entry,
    save_reports,
    shardcase,
    workflow_commands,
)
from shardcase.report.contents import Report, Run
from shardcase.report.escape import visible
from shardcase.report.explanation.grid import grid_of
from shardcase.report.explanation.placement import Placement
from shardcase.report.net import net_of
from shardcase.report.notation import numbers
from shardcase.report.page import html_text
from shardcase.report.reading import read_report

MLP = """\
tags: [perceptron]
parallel: {parallel_mode: semi_auto_parallel, device_num: 8}
step: train
inputs: {x: [16, 32]}
params: {w1: [32, 128], w2: [128, 32]}
layers:
  up: {op: MatMul, args: [x, w1], strategy: [[2, 1], [1, 4]]}
  act: {op: GeLU, args: [up], strategy: [[8, 1]]}
  down: {op: MatMul, args: [act, w2], strategy: [[2, 2], [2, 1]]}
"""
UNEVEN = """\
# 权重 </script><img src=x onerror="document.title='broken'">
parallel: {parallel_mode: semi_auto_parallel, device_num: 8}
inputs: {x: [16, 32]}
params: {w: [32, 6]}
layers:
  project: {op: MatMul, args: [x, w], strategy: [[1, 1], [1, 4]]}
"""
BLOCKS = """\
parallel: {parallel_mode: semi_auto_parallel, device_num: 1024}
inputs: {x: [4096, 16384]}
cells:
  block:
    inputs: [x]
    params: {w: [16384, 16384]}
    layers:
      fc: {op: MatMul, args: [x, w], strategy: [[64, 1], [1, 8]]}
layers:
  blocks: {cell: block, args: [x], repeat: 80}
"""
PIPELINE = """\
parallel: {parallel_mode: semi_auto_parallel, device_num: 8, pipeline_stages: 2}
step: train
micro_batches: 2
inputs: {x: [16, 32]}
params: {w1: [32, 32], w2: [32, 32]}
layers:
  first: {op: MatMul, args: [x, w1], strategy: [[2, 1], [1, 2]], stage: 0}
  second: {op: MatMul, args: [first, w2], strategy: [[1, 1], [1, 4]], stage: 1}
"""


def test_explain_shows_strategies_grids_collectives_and_totals(explain):
    output = explain(MLP)
    assert output[output.index("\nup  MatMul") + 1 :].split("\n\n")[0] == (
        "up  MatMul\n"
        "  written   [[2, 1], [1, 4]]\n"
        "  applied   [[2, 1], [1, 4]]\n"
        "  operand   x   [16, 32] float32, slice [8, 32]\n"
        "            dim 0 ranks\n"
        "            0:8  |0-3  |\n"
        "            8:16 |4-7  |\n"
        "  operand   w1  [32, 128] float32, slice [32, 32]\n"
        "            dim 1 0:32 32:64 64:96 96:128\n"
        "            ranks|0,4 |1,5  |2,6  |3,7   |\n"
        "  output        [16, 128] float32, slice [8, 32]\n"
        "            dim 0 \\ 1 0:32 32:64 64:96 96:128\n"
        "            0:8      |0   |1    |2    |3     |\n"
        "            8:16     |4   |5    |6    |7     |\n"
        # A ring of 2 sends 2 * 1/2 of the [32, 32] float32 slice.
        "  backward  AllReduce, ranks 0,4, sends 4,096 bytes (4 KiB)\n"
        "            these ranks hold the same slice of `w1`, so they add up its gradient"
    )
    assert "`up` leaves its output split [2, 4]; `act` wants [8, 1]" in output
    assert "fills 4 of 8 ranks, so each part is computed 2 times" in flowing(output)
    assert "0:8      |0 (1)|2 (3) |" in output
    # Forward: two AllGathers of 3 KiB and a sum of 1 KiB. Backward: 3 + 3 + 4 + 12 KiB.
    assert "29,696 bytes (29 KiB): 7 KiB forward, 22 KiB backward" in output
    assert len(re.findall(r"ward +\w+, ranks .*, sends ", output)) == 7


def test_the_example_in_the_docs_is_what_it_prints(explain):
    page = (Path(__file__).parents[2] / "docs/explain.md").read_text(encoding="utf-8")
    case, console = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)[:2]

    def without_estimates(lines):  # their own tests check those figures
        return re.sub(r"(?ms)^  needs .*?$|^Estimates.*?(?=^What)", "", "\n".join(lines))

    printed, shown = explain(case).splitlines()[2:], console.splitlines()[3:]
    assert without_estimates(printed) == without_estimates(shown)


def test_a_grid_agrees_with_the_groups_of_the_final_graph(judge):
    """A parameter's gradient is summed over just the ranks that hold the same block of it."""
    result = judge(MLP.replace("device_num: 8", "device_num: 8, global_rank: all"))
    placement = Placement(net_of(result.case.program), result.plans)
    for layer, parameter in (("up", "w1"), ("down", "w2")):
        placed = placement.operators[layer]
        grid = grid_of(placed.plan.inputs[1], replace(placed.devices, idle_axes=()))
        sums = [x for plan in result.plans for x in plan.collectives if x.layer == parameter]
        assert len(sums) == 8
        assert {block.ranks for row in grid.blocks for block in row} == {
            numbers(each.ranks) for each in sums
        }


def test_80_blocks_on_1024_devices_fit_two_screens(explain):
    output = explain(BLOCKS)
    assert len(output.splitlines()) < 100
    assert "blocks.{1-78}.fc  MatMul" in output
    assert "`fc` of the copy before leaves its output split [64, 8]" in output
    assert "1022 (1023)|" in output


def test_a_pipeline_shows_each_stage_on_its_own_ranks(explain):
    output = explain(PIPELINE)
    second = output[output.index("second  MatMul  (stage 1)") :]
    assert "ranks|4  |5   |6    |7    |" in second
    assert "the value of `first` goes to stage 1" in output
    assert "`first` leaves its output split [2, 2]; `second` wants [1, 1]" in second
    assert "Totals for rank 0" in output
    assert "Totals for rank 4" in output
    assert "first  MatMul  (not on the compiled ranks)" in explain(PIPELINE, "--rank", 4)


def test_a_slice_is_what_the_rank_gets_also_where_the_strategy_says_otherwise(explain):
    output = explain(
        "parallel: {parallel_mode: semi_auto_parallel, device_num: 4}\nparams: {w: [8, 4]}\n"
        "layers: {y: {op: Tile, args: [w, [1, 2]], strategy: [[2, 2]]}}\n"
    )
    assert "w  [8, 4] float32, slice [4, 4]" in output
    assert "w  [4, 4] of [8, 4]" in output


def test_a_split_embedding_table_has_a_grid(explain):
    output = explain(
        "parallel: {parallel_mode: semi_auto_parallel, device_num: 4}\n"
        "inputs: {ids: {shape: [16], dtype: int32}}\nparams: {table: [64, 32]}\n"
        "layers: {rows: {op: Gather, args: [table, ids, 0], strategy: [[4, 1], [1]]}}\n"
    )
    assert "0:16 |0 | 16:32|1 | 32:48|2 | 48:64|3 |" in flowing(output)


def test_a_strategy_that_was_overridden_is_marked(explain):
    text = UNEVEN.replace("semi_auto", "auto").replace("[32, 6]", "[32, 64]")
    output = explain(text)
    assert "written   [[1, 1], [1, 4]]" in output
    assert "NOT as written" in output


def test_a_refused_case_shows_its_shapes_and_the_reason(explain):
    output = explain(UNEVEN, status=1)
    assert "output       [16, 6] float32" in output
    assert "cannot be divisible by strategy value 4" in flowing(output)
    assert "applied" not in output
    assert "Totals" not in output
    assert "REFUSED, as the case expects" in explain(UNEVEN + "expect: {error: divisible}\n")
    explain(UNEVEN + "expect: {error: something else}\n", status=1)


def test_rank_and_layer_choose_what_is_shown(explain):
    output = explain(MLP, "--rank", 5, "--layer", "a*")
    assert "AllGather, ranks 4-7" in output
    assert "Totals for rank 5" in output
    assert "MatMul" not in output


def test_ir_keeps_the_dumps(explain, tmp_path):
    explain(UNEVEN.replace("[32, 6]", "[32, 8]"), "--ir", "dumps/new")
    assert any("AllGather" in path.read_text() for path in tmp_path.glob("dumps/new/**/*.ir"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["case.yaml", "dumps"]


def test_settings_that_no_plan_shows_reach_the_final_graph(explain, tmp_path):
    text = """
parallel: {parallel_mode: semi_auto_parallel, device_num: 8}
inputs: {x: [16, 32]}
params: {w: {shape: [32, 32], comm_fusion: 7}, gain: []}
layers:
  y: {op: MatMul, args: [x, w], strategy: [[8, 1], [1, 1]]}
  sum: {op: ReduceSum, args: [y]}
  loss: {op: Mul, args: [sum, gain]}
step: train
sens: 777
"""
    explain(text, "--ir", "dumps")
    (final,) = tmp_path.glob("dumps/rank_0/*_validate_*.ir")
    assert "fusion: I64(7)" in final.read_text()
    assert "value=777" in final.read_text()


def test_long_and_hostile_names_stay_in_bounds(explain):
    name = "层" * 60
    text = UNEVEN.replace("project", name).replace("[32, 6]", "[32, 8]")
    assert name in "".join(explain(text).split())
    output = explain('"::error::x\\n::error::y\\e[2J": 1\n', status=1)
    assert workflow_commands(output) == []
    assert "\x1b" not in output


@pytest.mark.parametrize(
    ("id", "options", "message"),
    [
        ("other.yaml", [], "other.yaml"),
        ("case.yaml::c", [], "::c"),
        ("case.yaml", [], "Name one of them:\n  case.yaml::a\n  case.yaml::b"),
        ("case.yaml::a", ["--rank", 8], "Give 0 to 7"),
        ("case.yaml::a", ["--layer", "dwon"], "`down`"),
        ("case.yaml::a", ["--ir", "case.yaml/dumps"], "can't write into case.yaml/dumps"),
    ],
)
def test_wrong_usage_gets_a_clear_message(explain, id, options, message):
    assert message in explain(MLP + "cases: {a: {}, b: {}}\n", *options, id=id, status=2)


# The page


@pytest.fixture(scope="module")
def reports(judge, tmp_path_factory):
    """A folder with the page and the JSON report of one run."""
    texts = {"mlp": MLP, "uneven": UNEVEN, "pipeline": PIPELINE, "typo": "layrs: {}\n"}
    results = {name: judge(text) for name, text in texts.items()}
    return save_reports(results, tmp_path_factory.mktemp("reports"))


def test_merge_makes_the_same_page_without_the_case_files(reports, tmp_path):
    shardcase("merge", reports / "run.json", "--html", tmp_path / "merged.html")
    assert (tmp_path / "merged.html").read_bytes() == (reports / "run.html").read_bytes()


def test_the_page_filters_and_searches(page, reports):
    page.open(reports / "run.html")
    assert page.texts(".row .id") == ["uneven", "typo", "mlp", "pipeline"]
    page.click("[data-filter=passed]")
    assert page.texts(".row .id") == ["mlp", "pipeline"]
    page.search("PERCEPTRON gelu")
    assert page.texts(".row .id") == ["mlp"]
    page.click("[data-filter=passed]")
    page.search("divisible")
    assert page.texts(".row .id") == ["uneven"]


def test_the_failure_stands_in_the_yaml(page, reports):
    page.open(reports / "run.html")
    assert page.texts(".line .text") == UNEVEN.splitlines()
    assert page.texts(".line.error .number") == ["6"]
    assert page.texts("mark") == ["4"]
    assert "divisible" in page.texts(".line.error + .problem")[0]
    page.show("typo")
    assert page.texts("mark") == ["layrs"]


def test_the_graph_has_each_collective_on_its_edge(page, reports):
    page.open(reports / "run.html")
    page.show("mlp")
    boxes = page.run(
        """[...document.querySelectorAll(".graph g")].map((group) => {
          const { left, right, top, bottom } = group.getBoundingClientRect();
          return [group.querySelector("text").textContent, left, right, top, bottom];
        })"""
    )
    for n, (_, left, right, top, bottom) in enumerate(boxes):
        assert not any(
            x[1] < right and left < x[2] and x[3] < bottom and top < x[4] for x in boxes[:n]
        )
    downward = [box[0] for box in sorted(boxes, key=lambda box: box[3])]
    assert downward[downward.index("up") :][:3] == [
        "up",
        "↓ AllGather 3 KiB",
        "↑ ReduceScatter 3 KiB",
    ]
    assert downward[-3:] == ["down", "↓ AllReduce 1 KiB", "output"]
    assert len(page.texts(".graph .label")) == 7
    assert page.texts("[data-node=up] figure:last-child td") == list("01234567")
    assert page.texts("[data-node=down] figure:first-child .repeaters") == list("1357")


def test_text_from_a_case_stays_text(page, reports, tmp_path):
    markup = "</script><!--<script><img src=x onerror=alert(1)>{{ 7 * 7 }}"
    text = (reports / "run.json").read_text()
    for name in ("act", "w1", "MatMul", "AllGather", "float32", "semi_auto_parallel"):
        text = text.replace(f'"{name}"', json.dumps(name + markup))
    (tmp_path / "run.json").write_text(text)
    report = read_report(tmp_path / "run.json")
    cases = [hostile_entry(), entry("__proto__"), *report.cases]
    sources = {**report.sources, HOSTILE: HOSTILE}
    html = html_text(Report(Run(markup), cases, sources))
    (tmp_path / "page.html").write_text(html, encoding="utf-8")
    page.open(tmp_path / "page.html")
    for case in cases:
        page.show(visible(case.id))
        assert visible(case.id) in page.texts("h2")[0]
        assert page.texts("img") == []
    page.show("mlp")
    assert "act" + markup in page.texts(".layer .name")
    assert markup in page.run("document.title")


def test_ten_thousand_cases_cost_the_page_few_elements(page, reports, tmp_path):
    mlp = read_report(reports / "run.json").cases[0]
    cases = [entry(f"many.yaml[n={n}]") for n in range(9750)]
    for n in range(250):  # enough different plans that the later ones are stored deflated
        cases.append(replace(mlp, id=f"plan {n}", plans=(replace(mlp.plans[0], param_bytes=n),)))
    (tmp_path / "page.html").write_text(html_text(Report(Run("2.10.0"), cases)), encoding="utf-8")
    page.open(tmp_path / "page.html")
    assert page.texts("#count") == ["10000 of 10000 cases"]
    assert page.run("document.querySelectorAll('*').length") < 2000
    shown = len(page.texts(".row"))
    page.run(
        """new Promise((done) => {
          const list = document.getElementById("cases");
          new MutationObserver(() => done()).observe(list, { childList: true });
          list.scrollTop = list.scrollHeight;
        })"""
    )
    assert len(page.texts(".row")) > shown
    page.search("plan 249")
    page.show("plan 249")
    assert "249 bytes" in page.texts("td")
    assert page.texts(".layer .name") == ["up", "act", "down"]


def test_a_page_without_cases_says_so(page, tmp_path):
    (tmp_path / "page.html").write_text(html_text(Report(Run("2.10.0"), [])), encoding="utf-8")
    page.open(tmp_path / "page.html")
    assert page.texts("main") == ["This report holds no case."]
