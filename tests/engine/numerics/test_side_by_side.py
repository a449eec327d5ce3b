"""A check whose ranks compile in jobs of their own gives the same result as one job."""

from types import SimpleNamespace

from shardcase.case import load_text
from shardcase.protocol.graph_jobs import GraphJob
from shardcase.verdict.judging import Rules, judge

# The first layer has the known bug `segment-max-group`.
CASE = """
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  x: {shape: [4, 2], init: [[0, 1], [2, 3], [4, 5], [6, 7]]}
  ids: {shape: [4], dtype: int32, init: [0, 1, 0, 1]}
layers:
  y: {op: UnsortedSegmentMax, args: [x, ids, 2], strategy: [[2, 2], [2]]}
  z: {op: Neg, args: [y], strategy: [[1, 1]], repeat: 9}
expect: {numerics: true}
"""


def test_the_ranks_graphs_travel_with_their_groups_slices_and_layer_names(session):
    (case,), jobs = load_text(CASE), []
    rules = Rules(session.mindspore)
    two_workers = SimpleNamespace(workers=2, start=jobs.append)
    apart, together = judge(case, session.ask, rules, two_workers), judge(case, session.ask, rules)
    assert [job.ranks for job in jobs if isinstance(job, GraphJob)] == [(0,), (1,), (2,), (3,)]
    assert apart.numerics.divergence.name == "y"
    assert (apart.numerics, apart.problems) == (together.numerics, together.problems)
    assert [plan.collectives for plan in apart.plans] == [together.plans[0].collectives]
