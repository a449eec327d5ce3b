"""What `compare` makes of shallow compiles, against the real compiler at the full depth."""

import json

import pytest

from shardcase.case import load_text
from shardcase.compare.contest import Contest
from shardcase.compare.extrapolation import extrapolate
from shardcase.compare.peak_lines import PeakLines
from shardcase.compare.ranking_json import ranking_as_json
from shardcase.compare.ranking_text import ranking_as_text
from shardcase.compare.row import Standing, row_of
from shardcase.compare.stacks import deep_stack
from shardcase.protocol.costs import Memory, Work
from shardcase.protocol.plan import Plan
from shardcase.report.wording import Style
from shardcase.verdict.result import Outcome, Result

DEEP = """\
parallel:
  {parallel_mode: semi_auto_parallel, device_num: 2 * $pp, pipeline_stages: $pp, full_batch: true}
inputs: {x: [1024, 64]}
cells:
  block:
    inputs: [x]
    params: {w: [64, 64]}
    layers:
      mix: {op: MatMul, args: [x, w], strategy: [[2, 1], [1, 1]]}
      act: {op: GeLU, args: [mix]}
layers:
  blocks: {cell: block, args: [x], repeat: 20, stage: spread}
  loss: {op: ReduceMean, args: [blocks]}
step: train
micro_batches: 4
lazy_inline: true
matrix: {pp: [1, 4]}
"""
WIDE_LOSS = """\
parallel: {parallel_mode: semi_auto_parallel, device_num: 2, full_batch: true}
inputs: {x: [16, 128]}
params: {w_out: [128, 1024]}
cells:
  block:
    inputs: [x]
    params: {w: [128, 128]}
    layers: {mix: {op: MatMul, args: [x, w], strategy: [[2, 1], [1, 1]]}}
layers:
  blocks: {cell: block, args: [x], repeat: 16}
  logits: {op: MatMul, args: [blocks, w_out]}
  wide: {op: Tile, args: [logits, [1, 16]]}
  exp: {op: Exp, args: [wide]}
  loss: {op: ReduceMean, args: [exp]}
step: train
optimizer: {name: RMSProp}
micro_batches: 2
"""


def rows_of(session, text, in_full):
    contest = Contest(session, load_text(text), in_full)
    contest.run(lambda _: None)
    return contest.rows


def test_a_deep_net_is_extrapolated_and_its_winner_compiled_in_full(session):
    winner, other = rows_of(session, DEEP, "winner")
    assert not winner.extrapolated and other.extrapolated
    guess = winner.shortlisted_as
    assert guess.fit.peak == pytest.approx(winner.fit.peak, rel=0.05)
    assert guess.seconds == pytest.approx(winner.seconds, rel=0.15)
    assert guess.sent == pytest.approx(winner.sent, rel=0.05)


def test_the_peak_may_move_to_another_moment_as_the_net_gets_deeper(session):
    (case,), shallow = load_text(WIDE_LOSS), []

    def judge(case):
        shallow.append(session.judge(case))
        return shallow[-1]

    guess = extrapolate(case, deep_stack(case), judge)
    peak = row_of(session.judge(case)).fit.peak
    assert guess.fit.peak == pytest.approx(peak, rel=0.005)
    one, two = (result.plans[0].memory.peak for result in shallow[:2])
    assert one + 15 * (two - one) < 0.95 * peak  # the line through the peaks misses it


# A chain holds its input, and the operand and result of one Exp: 3 * 128 KiB. The input of a Tile
# chain is small, but the last two results are 1 and 2 MiB.
CHAINS = """\
parallel: {parallel_mode: stand_alone}
expect: {max_memory: 390K}
cases:
  close: {inputs: {x: [32768]}, layers: {y: {op: Exp, args: [x], repeat: 16}}}
  roomy: {inputs: {x: [16384]}, layers: {y: {op: Exp, args: [x], repeat: 32}}}
  doubling: {inputs: {x: [8]}, layers: {y: {op: Tile, args: [x, [2]], repeat: 16}}}
"""


def test_only_a_clear_fit_of_equal_layers_is_called_one(session):
    roomy, close, doubling = rows = rows_of(session, CHAINS, "none")
    assert (roomy.standing, roomy.extrapolated, roomy.fit.peak) == (Standing.FITS, True, 3 * 2**16)
    assert (close.standing, close.fit.peak) == (Standing.UNKNOWN, 3 * 2**17)
    assert (doubling.standing, doubling.extrapolated) == (Standing.TOO_LARGE, False)
    assert "For close, the error of the extrapolation" in ranking_as_text(rows, Style())
    ranking = json.loads(ranking_as_json(rows, "", interrupted=False))["ranking"]
    assert [row["fits"] for row in ranking] == [True, None, False]


def test_a_close_case_is_compiled_in_full_if_it_would_win(session):
    close, roomy, _ = rows_of(session, CHAINS, "winner")
    assert (close.standing, close.shortlisted_as.standing) == (Standing.FITS, Standing.UNKNOWN)
    assert roomy.extrapolated


def test_a_net_whose_memory_grows_unevenly_is_compiled_in_full(session):
    """Without clipping, the optimizer frees some gradients while the backward pass goes on."""
    text = """
parallel: {parallel_mode: stand_alone}
inputs: {x: [16, 128]}
cells:
  block:
    inputs: [x]
    params: {w: [128, 128]}
    layers: {act: {op: Tanh, args: [x]}, mix: {op: MatMul, args: [act, w]}}
layers:
  blocks: {cell: block, args: [x], repeat: 16}
  loss: {op: ReduceMean, args: [blocks]}
step: train
"""
    (row,) = rows_of(session, text, "none")
    assert (row.standing, row.extrapolated) == (Standing.FITS, False)


def test_a_winner_that_does_not_fit_in_full_gives_way_to_the_next(session):
    text = """
parallel: {parallel_mode: stand_alone}
expect: {max_memory: 1M}
cases:
  taking-turns:  # only the fifth copy gets the large input
    inputs: {a: [8], b: [8], c: [8], d: [8], e: [131072]}
    cells:
      turn: {inputs: [a, b, c, d, e], layers: {y: {op: Exp, args: [a]}}, outputs: [b, c, d, e, y]}
    layers: {turns: {cell: turn, args: [a, b, c, d, e], repeat: 16}}
  steady: {inputs: {x: [32768]}, layers: {y: {op: Exp, args: [x], repeat: 64}}}
"""
    steady, taking_turns = rows_of(session, text, "winner")
    assert taking_turns.shortlisted_as.standing is Standing.FITS
    assert taking_turns.standing is Standing.TOO_LARGE
    assert (steady.standing, steady.extrapolated) == (Standing.FITS, False)


def sampled_ranks(layers, expect="{}"):
    stages = [stage for stage, count in enumerate(layers) for _ in range(count)]
    text = DEEP.replace("20, stage: spread", f"{len(stages)}, stage: {stages}")
    (case,) = load_text(text.replace("[1, 4]}", f"[4]}}\nexpect: {expect}"))
    asked = []

    def judge(shallow):
        asked.extend(shallow.ranks)
        return Result(shallow, Outcome.FAILED)

    assert extrapolate(case, deep_stack(case), judge) is None
    return asked


@pytest.mark.parametrize(
    ("layers", "ranks"),
    [((5, 5, 5, 5), [0, 6]), ((4, 4, 6, 6), [0, 4, 6]), ((3, 5, 6, 4), [0, 2, 4, 6])],
)
def test_each_stage_with_more_layers_than_all_before_it_is_sampled(layers, ranks):
    assert sampled_ranks(layers) == ranks


def test_a_limit_for_a_rank_that_is_not_sampled_needs_the_full_compile():
    assert sampled_ranks((5, 5, 5, 5), "{ranks: {2: {max_memory: 1K}}}") == []


def plan_with(**sections):
    """Each section has one kind of kernel, with its bytes at an even load and at the worst."""
    peak = max(even for even, _ in sections.values())
    points = {name: {"kind": sizes} for name, sizes in sections.items()}
    return Plan(0, memory=Memory(peak, other=peak), work=Work(high_points=points))


def test_an_uneven_load_may_only_matter_at_the_real_depth():
    first = plan_with(loss=(100, 100), experts=(20, 40))
    second = plan_with(loss=(110, 110), experts=(30, 60))
    assert PeakLines(first, second).estimate(2).peak == 130
    deep = PeakLines(first, second).estimate(10)
    assert (deep.peak, deep.at_least, deep.at_most) == (None, 210, 260)


@pytest.mark.parametrize(
    ("section", "peaks"), [("update ", (350, 368)), ("backward a.*", (210, 350))]
)
def test_a_steep_kernel_counts_but_in_the_layers_only_for_the_cautious_peak(section, peaks):
    def plan(large, growing):
        points = {section: {"large": (large, large), "growing": (growing, growing)}}
        return Plan(0, memory=Memory(large, other=large), work=Work(high_points=points))

    lines = PeakLines(plan(100, 20), plan(110, 50))
    assert (lines.estimate(10).peak, lines.cautious(10).peak) == peaks
