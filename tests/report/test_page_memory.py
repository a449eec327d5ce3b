"""What the page says under a memory curve whose peak is not known."""

import json
from dataclasses import replace

import pytest

from shardcase.report.contents import entry_of
from shardcase.report.page_plans import plans_of


@pytest.fixture(scope="module")
def dynamic(judge):
    return judge("""
        parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
        inputs: {x: [null, 8]}
        params: {w: [8, 8]}
        layers:
          y: {op: MatMul, args: [x, w], strategy: [[1, 1], [1, 2]]}
    """)


def page_text(result):
    return json.dumps(plans_of(entry_of(result)), default=str)


def test_an_unknown_peak_is_called_a_lower_bound(dynamic):
    assert "This is a lower bound: " in page_text(dynamic)
    assert "worst case" not in page_text(dynamic)


def test_a_peak_that_depends_on_the_load_has_a_worst_case(dynamic):
    (plan,) = dynamic.plans
    memory = replace(plan.memory, by_load=((1, plan.memory.at_least), (2, 3 << 20)))
    by_load = replace(dynamic, plans=(replace(plan, memory=memory),))
    assert "The worst case needs 3 MiB." in page_text(by_load)
