"""The page in a real browser, with real keys and clicks, on what the real compiler makes."""

from urllib.parse import quote

import pytest

from report.samples import entry, save_reports
from shardcase.report.contents import Report, Run
from shardcase.report.notation import size
from shardcase.report.page import html_text
from shardcase.report.reading import read_report

PIPELINE = """\
parallel: {parallel_mode: semi_auto_parallel, device_num: 8, pipeline_stages: 4}
step: train
micro_batches: 4
inputs: {x: [16, 32]}
cells:
  block:
    inputs: [x]
    params: {w: [32, 32]}
    layers:
      fc: {op: MatMul, args: [x, w], strategy: [[2, 1], [1, 1]]}
layers:
  blocks: {cell: block, args: [x], repeat: 4, stage: [0, 1, 2, 3]}
"""
OPTIMIZER = """\
parallel: {parallel_mode: semi_auto_parallel, device_num: 256, enable_parallel_optimizer: true}
step: train
inputs: {x: [256, 1024]}
params: {w: [1024, 4096]}
layers:
  up: {op: MatMul, args: [x, w], strategy: [[128, 1], [1, 2]]}
"""
EQUAL_WEIGHTS = """\
parallel: {parallel_mode: semi_auto_parallel, device_num: 4, global_rank: all}
step: train
inputs: {x: [8, 16]}
cells:
  block:
    inputs: [x]
    params: {w: [16, 16]}
    layers:
      fc: {op: MatMul, args: [x, w], strategy: [[2, 1], [1, 2]]}
      act: {op: Softplus, args: [fc], strategy: [[2, 2]]}
layers:
  blocks: {cell: block, args: [x], repeat: 3}
  dense: {nn: Dense, attrs: {in_channels: 16, out_channels: 16}, args: [blocks]}
"""
TALL = """\
parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
inputs: {a0: [8, 8]}
layers:
""" + "".join(f"  a{n + 1}: {{op: ReLU, args: [a{n}]}}\n" for n in range(16))

FOCUSED = "document.activeElement"
PANE = "document.querySelector('main')"


@pytest.fixture(scope="module")
def report(judge, tmp_path_factory):
    texts = {"tall": TALL, "pipeline": PIPELINE, "optimizer": OPTIMIZER, "equal": EQUAL_WEIGHTS}
    results = {name: judge(text) for name, text in texts.items()}
    assert [result.problems for result in results.values() if not result.plans] == []
    return save_reports(results, tmp_path_factory.mktemp("using")) / "run.html"


def tab_to(page, selector):
    for _ in range(30):
        page.press("Tab")
        if page.run(f"{FOCUSED}.matches({selector!r})"):
            return
    pytest.fail(f"the Tab key does not reach {selector}")


def test_the_keyboard_alone_scrolls_a_case_and_reaches_its_graph(page, report):
    page.open(report)
    assert page.run(f"{FOCUSED} === {PANE}")
    page.press("PageDown")
    page.wait_until(f"{PANE}.scrollTop > 300")
    tab_to(page, "g.layer")
    assert page.run(f"{FOCUSED}.querySelector('text').textContent") == "a1"
    page.press("Tab")
    page.press("Enter")
    assert page.run(f"{FOCUSED}.dataset.node") == "a2"

    page.press("/")
    page.search("equal")
    page.press("Tab")  # the filter
    tab_to(page, ".row")
    page.press("Enter")
    page.wait_until(f"{PANE}.querySelector('h2').textContent.endsWith('equal')")
    page.press("ArrowDown")
    page.wait_until(f"{PANE}.scrollTop > 0")
    tab_to(page, "g.label")
    page.press("Enter")
    assert "ranks" in page.texts(".picked")[0]
    page.press("Escape")
    assert page.texts(".picked") == [""]


def test_a_pipeline_is_shown_one_stage_at_a_time(page, report):
    page.open(report, "#pipeline")
    assert page.texts("option") == [f"stage {n}, rank {2 * n}" for n in range(4)]
    assert page.texts(".layer .name") == ["blocks.0.fc"]
    assert page.texts(".node.stage text") == ["to stage 1"]
    tab_to(page, "select")
    page.press("ArrowDown")
    assert page.texts(".layer .name") == ["blocks.1.fc"]
    assert page.texts(".node.stage text") == ["from stage 0", "to stage 2"]
    # A micro-batch has 4 rows, of which the rank has 2: 2 * 32 floats.
    assert {"↓ Send 256 bytes ×4", "↓ Receive ×4"} <= set(page.texts(".label text"))
    page.click_on(".label.backward")
    assert "ranks 0,2" in page.texts(".picked")[0]
    assert "What rank 2 sends, by role" in page.texts("h3")


def test_each_compiled_rank_can_be_chosen(page, report):
    page.open(report, "#equal")
    assert page.texts("option") == ["rank 0", "rank 1", "rank 2", "rank 3"]
    assert "AllReducebackward, ranks 0,2" in page.texts("article.layer")[0]
    tab_to(page, "select")
    page.press("ArrowDown")
    assert "AllReducebackward, ranks 1,3" in page.texts("article.layer")[0]


def test_the_stored_slice_of_a_weight_is_told_from_the_gathered_one(page, report):
    page.open(report, "#optimizer")
    assert "gathered slice [1024, 2048]" in page.texts("figure:has(.stored) figcaption")[0]
    assert "stores only [8, 2048]" in page.texts(".stored")[0]
    assert page.texts("th")[-2:] == ["The rank stores", "Before use, it gathers"]
    assert page.texts("td")[-3:] == ["[1024, 4096]", "[8, 2048]", "[1024, 2048] from 128 ranks"]


def test_equal_collectives_are_counted_and_a_click_shows_them_all(page, report):
    page.open(report, "#equal")
    # Two ranks add up a [16, 8] slice of float32 in each of the three blocks.
    assert "↑ AllReduce 512 bytes ×3" in page.texts(".label text")
    page.run(
        """[...document.querySelectorAll(".label")]
             .find((each) => each.textContent.includes("AllReduce 512 bytes ×3")).id = "wanted";"""
    )
    page.click_on("#wanted")
    assert page.texts(".picked .collective p") == [
        "blocks.{0-2}.w",
        "backward, ranks 0,2, sends 512 bytes",
        "these ranks hold the same slice of w, so they add up its gradient",
    ]
    assert page.run("document.querySelector('.picked').getBoundingClientRect().top < innerHeight")


@pytest.mark.parametrize("word", ["softplus", "biasadd"])
def test_the_search_finds_operators_inside_cells(page, report, word):
    page.open(report)
    page.search(word)
    assert page.texts(".row .id") == ["equal"]


def test_the_page_draws_memory_over_the_step(page, report):
    page.open(report, "#optimizer")
    memory = read_report(report.with_suffix(".json")).cases[2].plans[0].memory
    assert page.texts(".memory polygon") == list(memory.parts)
    assert page.texts(".level") == [f"peak {size(memory.peak)}"]
    # The rank stores [8, 2048] float32 of the weight, and as much of its momentum.
    assert page.texts(".legend span")[1] == "parameters 64 KiB"
    assert page.run(
        """{ const top = (selector) => document.querySelector(selector).getBoundingClientRect().top;
             Math.abs(top(".memory polygon.part4") - top(".level")) < 2 }"""
    )
    fit, time = page.texts(".estimate")
    assert "estimated peak" in fit
    assert "of headroom" in fit
    assert "a step takes an estimated" in time


ODD_IDS = ["用例/a b.yaml::宽", "a.yaml::x", "a%3Ab 宽.yaml", "100%.yaml[n=1,m=2]", "a#b.yaml"]


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    cases = [entry(id) for id in (*(f"many.yaml[n={n}]" for n in range(1, 401)), *ODD_IDS)]
    file = tmp_path_factory.mktemp("many") / "page.html"
    file.write_text(html_text(Report(Run("2.10.0"), cases)), encoding="utf-8")
    return file


def test_a_link_opens_its_case_and_shows_its_row(page, many):
    page.open(many, "#many.yaml[n=334]")
    links = [(spelled, id) for id in ODD_IDS for spelled in (id, quote(id), quote(id, "/:[]=,"))]
    for spelled, id in [(None, "many.yaml[n=334]"), ("a.yaml%3a:x", "a.yaml::x"), *links]:
        if spelled:
            page.search("nothing has this")  # a link also leads to a case that the search hides
            page.run("location.hash = '#other'")
            page.wait_until("!document.querySelector('.badge')")
            page.run(f"location.hash = {'#' + spelled!r}")
            page.wait_until("document.querySelector('.badge')")
        assert page.texts("h2") == [f"passed {id}"]
        assert page.texts(".row.open .id") == [id]
        assert page.run(
            """{ const { x, y } = document.querySelector(".row.open").getBoundingClientRect();
                 document.elementFromPoint(x + 9, y + 9).matches(".row.open, .row.open *") }"""
        )


def test_a_link_to_an_unknown_case_says_so(page, many):
    page.open(many, "#many.yaml[n=401]%E4")
    assert page.texts("h2") == ["No such case"]
    assert page.texts("main code") == ["many.yaml[n=401]%E4"]
    assert page.texts(".row.open") == []


BROKEN_WORDS = """{
  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  const broken = [];
  while (walker.nextNode()) {
    for (const word of walker.currentNode.data.matchAll(/\\d[\\d,.]*\\d|[A-Za-z]+/g)) {
      const range = new Range();
      range.setStart(walker.currentNode, word.index);
      range.setEnd(walker.currentNode, word.index + word[0].length);
      const lines = new Set([...range.getClientRects()].map((box) => box.top));
      if (lines.size > 1) broken.push(word[0]);
    }
  }
  broken
}"""


@pytest.mark.parametrize("id", ["optimizer", "pipeline"])
def test_words_and_numbers_stay_whole_in_a_narrow_window(page, report, id):
    page.resize(360, 640)
    page.open(report, f"#{id}")
    assert page.run(BROKEN_WORDS) == []
    assert page.run("document.documentElement.scrollWidth <= innerWidth")


def test_a_tall_graph_can_be_fitted_and_zoomed(page, report):
    def height():
        return page.run("document.querySelector('.graph').getBoundingClientRect().height")

    fits = "{ const c = document.querySelector('.canvas'); c.scrollHeight <= c.clientHeight }"
    page.open(report)
    actual = height()
    assert not page.run(fits)
    page.click_on(".fit")
    assert page.run(fits)
    fitted = height()
    page.click_on(".larger")
    assert fitted < height() < actual
    page.click_on(".actual")
    assert height() == actual
    page.click_on(".smaller")
    assert height() < actual
