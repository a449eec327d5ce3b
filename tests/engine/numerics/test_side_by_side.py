"""A check whose ranks compile in jobs of their own gives the same result as one job."""

from types import SimpleNamespace

from shardcase.case import load_text
from shardcase.protocol.graph_jobs import GraphJob
from shardcase.verdict.judging import Rules, judge

# The first layer has the known bug `argmax-local-index`.
WRONG = """
parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
inputs: {x: {shape: [2, 4], init: [[0, 1, 9, 3], [4, 5, 6, 7]]}}
layers:
  y: {op: Argmax, attrs: {axis: 1}, args: [x], strategy: [[1, 2]]}
  z: {op: Neg, args: [y], strategy: [[1]], repeat: 9}
expect: {numerics: true}
"""
# Every element of the gradient is -1, so the check needs random weights on the output.
LINEAR = """
parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
inputs: {x: [4, 2]}
layers: {y: {op: Neg, args: [x], strategy: [[2, 1]], repeat: 11}}
step: grad
expect: {numerics: true}
"""


def judged_both_ways(session, text):
    """The result from jobs side by side, and the ranks that those jobs were started for."""
    (case,), jobs = load_text(text), []
    rules = Rules(session.mindspore)
    two_workers = SimpleNamespace(workers=2, start=jobs.append)
    apart, together = judge(case, session.ask, rules, two_workers), judge(case, session.ask, rules)
    assert (apart.numerics, apart.problems) == (together.numerics, together.problems)
    assert [plan.collectives for plan in apart.plans] == [together.plans[0].collectives]
    return apart, [job.ranks for job in jobs if isinstance(job, GraphJob)]


def test_the_ranks_graphs_travel_with_their_groups_slices_and_layer_names(session):
    result, ranks = judged_both_ways(session, WRONG)
    assert ranks == [(0,), (1,)]
    assert result.numerics.divergence.name == "y"


def test_the_ranks_of_the_check_with_random_weights_compile_side_by_side_too(session):
    result, ranks = judged_both_ways(session, LINEAR)
    assert ranks == [(0,), (1,), (0,), (1,)]
    assert result.numerics.verified
    assert "also weighted at random" in result.numerics.notes[-1]
