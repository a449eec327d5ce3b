"""Which limit a peak must fit into."""

import pytest

from shardcase.case import load_text
from shardcase.protocol.costs import Memory
from shardcase.protocol.plan import Plan
from shardcase.report.contents import entry_of
from shardcase.verdict.result import Outcome, Result

GIB = 2**30
NET = """\
parallel: {parallel_mode: stand_alone}
inputs: {x: [8]}
layers: {y: {op: Exp, args: [x]}}
"""


@pytest.mark.parametrize(
    ("keys", "limit", "is_budget"),
    [
        ("", 58, False),
        ("expect: {max_memory: 62G}", 62, True),
        ("expect: {max_memory: 58G}\nhardware: {memory: 29G}", 29, False),
        ("expect: {max_memory: 58G}\nhardware: {memory: 80G}", 58, True),
    ],
)
def test_a_budget_never_makes_a_peak_fit_a_smaller_device(keys, limit, is_budget):
    (case,) = load_text(NET + keys)
    plan = Plan(0, memory=Memory(40 * GIB, other=40 * GIB))
    entry = entry_of(Result(case, Outcome.PASSED, plans=(plan,)), with_net=False)
    assert (entry.fit.limit, entry.fit.fits) == (limit * GIB, limit > 40)
    assert entry.has_memory_budget is is_budget
