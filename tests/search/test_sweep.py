"""Sweeps on the real compiler."""

import json
from pathlib import Path

import pytest

from shardcase.case import load_text
from shardcase.report.wording import Style
from shardcase.run import Options, Session
from shardcase.search import CannotStart, Sweep, SweepError
from shardcase.search.sweep_json import sweep_as_json
from shardcase.search.sweep_text import sweep_as_text
from shardcase.search.trials import Ending
from shardcase.search.winner import winner_case
from shardcase.verdict.result import Outcome

TWO = "parallel: {parallel_mode: semi_auto_parallel, device_num: 2}\n"
MLP = """
parallel: {parallel_mode: semi_auto_parallel, device_num: 8}
inputs: {x: [16, 32]}
params: {w1: [32, 128], w2: [128, 32]}
layers:
  up: {op: MatMul, args: [x, w1]}
  act: {op: GeLU, args: [up]}
  down: {op: MatMul, args: [act, w2]}
expect: {max_param_bytes: 4096}
"""
PRODUCT = (
    TWO
    + """
inputs: {x: [4, 8]}
params: {w: [8, 6]}
layers:
  y: {op: MatMul, args: [x, w], strategy: [[1, 2], [1, 1]]}
"""
)


def sweep(session, text, *layers, budget=100, **options):
    (case,) = load_text(text)
    return Sweep(session, case, layers, budget).run(**{"search_modes": (), **options})


def saved(session, text, findings):
    (case,) = load_text(text)
    written, result = winner_case(session, case, findings, findings.winner, Path("best.yaml"))
    assert result.outcome is Outcome.PASSED, (written, result.problems)
    assert not result.warnings
    return result


@pytest.fixture(scope="module")
def product(session):
    (case,) = load_text(PRODUCT)
    return Sweep(session, case, (), 9).run()


def test_the_search_finds_the_column_then_row_split_with_no_hint_from_mindspore(session):
    findings = sweep(session, MLP, budget=130)
    assert (findings.coverage, findings.candidates) == ("searched", 100_000)
    assert len(findings.trials) == 130
    assert findings.winner.choice == (((1, 1), (1, 8)), ((1, 8),), ((1, 8), (8, 1)))
    # A ring AllReduce of [16, 32] floats among 8 ranks.
    assert findings.winner.cost.point == (2 * 7 * 16 * 32 * 4 // 8, 4096)
    assert "Searched, not enumerated: 130 of 100,000" in sweep_as_text(findings, Style(), 3)


def test_a_small_space_is_enumerated_and_ranked_though_the_case_is_refused(product):
    assert (product.coverage, len(product.trials)) == ("enumerated", 9)
    costs = {trial.choice[0]: trial.cost.point for trial in product.ranking}
    # The output has 96 bytes and the weight 192. Gathering sends half, an AllReduce all of it.
    assert costs[(1, 1), (1, 1)] == (0, 192)
    assert costs[(1, 1), (1, 2)] == (48, 96)
    assert costs[(2, 1), (1, 1)] == (48, 192)
    assert costs[(1, 2), (2, 1)] == (96, 96)
    assert [*costs.values()] == sorted(costs.values())
    assert [trial.choice[0] for trial in product.front] == [((1, 1), (1, 1)), ((1, 1), (1, 2))]
    assert product.references["as written"].ending is Ending.REFUSED
    assert product.references["recursive_programming"].applied[0] in costs


def test_refusals_that_differ_in_their_numbers_are_one_group(product):
    largest, *others = product.rejected
    assert len({trial.reason for trial in largest}) > 1
    assert all("mat_a" in trial.reason for trial in largest)
    assert all("mat_a" not in trial.reason for group in others for trial in group)
    assert sum(map(len, product.rejected)) + len(product.ranking) == 9


def test_the_text_fits_its_columns_and_the_json_holds_every_trial(product):
    for columns in (60, 100):
        text = sweep_as_text(product, Style(columns), 1)
        assert max(map(len, text.splitlines())) <= columns
        assert "Bytes are counted, not timed" in text
        assert "2* " in text, "the Pareto front is shown beyond --top"
    data = json.loads(sweep_as_json(product))
    assert data["ranking"][0].pop("peak_memory") == 3 * 512  # x, w and y, a block of 512 each
    assert data["ranking"][0] == {
        "flops": 384,
        "status": "legal",
        "strategies": {"y": [[1, 1], [1, 1]]},
        "comm_bytes": 0,
        "param_bytes": 192,
        "collectives": {},
        "pareto": True,
    }
    assert len(data["ranking"]) + sum(len(group["trials"]) for group in data["rejected"]) == 9


def test_both_budgets_limit_what_is_legal(session):
    findings = sweep(session, PRODUCT + "expect: {max_comm_bytes: 48, max_param_bytes: 96}")
    assert [trial.choice[0] for trial in findings.ranking] == [((1, 1), (1, 2))]
    reasons = {trial.choice[0]: trial.reason for trial in findings.ended(Ending.OVER_BUDGET)}
    assert reasons[(1, 1), (1, 1)] == "over `max_param_bytes`"
    assert reasons[(1, 2), (2, 1)] == "over `max_comm_bytes`"


def test_copies_of_a_cell_share_a_strategy_and_inner_primitives_have_their_own(session):
    text = (
        TWO
        + """
inputs: {x: [4, 8]}
cells:
  block:
    inputs: [x]
    layers:
      dense: {nn: Dense, args: [x], attrs: {in_channels: 8, out_channels: 8, has_bias: false}}
      act: {op: Tanh, args: [dense], mesh: {a: 2}, layout: [[a, null]]}
layers:
  blocks: {cell: block, args: [x], repeat: 2}
expect: {max_param_bytes: 256}
"""
    )
    findings = sweep(session, text, "dense", "blocks.1.act", budget=20)
    names = [layer.slot.name for layer in findings.layers]
    assert names == ["blocks.*.dense.matmul", "blocks.*.act"]
    (plan,) = saved(session, text, findings).plans
    assert plan.param_bytes == 256
    assert plan.strategies["blocks.0.dense.matmul"] == findings.winner.applied[0]
    assert plan.strategies["blocks.1.dense.matmul"] == findings.winner.applied[0]


def test_a_pipeline_is_swept_within_a_stage_and_measured_in_all(session):
    text = """
parallel: {parallel_mode: semi_auto_parallel, device_num: 4, pipeline_stages: 2, global_rank: 0}
inputs: {x: [4, 6]}
params: {v: [4, 6], w: [4, 6]}
layers:
  first: {op: Mul, args: [x, v], strategy: [[2, 1], [2, 1]]}
  last: {op: Add, args: [first, w], stage: 1}
expect: {ranks: {2: {max_param_bytes: 48}}}
"""
    findings = sweep(session, text, "last")
    assert findings.candidates == 9
    assert {trial.cost.highest["param_bytes"] for trial in findings.ranking} == {48}
    assert [plan.rank for plan in saved(session, text, findings).plans] == [0, 2]


def test_a_searched_case_is_swept_where_strategies_hold(session):
    text = PRODUCT.replace("semi_auto_parallel", "auto_parallel") + "  z: {op: Tanh, args: [y]}"
    findings = sweep(session, text, "z")
    assert len(findings.ranking) == 3
    assert saved(session, text, findings).case.program.parallel == {
        "parallel_mode": "semi_auto_parallel",
        "device_num": 2,
        "dataset_strategy": "full_batch",
    }


@pytest.mark.parametrize("budget", [2, 100])
def test_a_refusal_outside_the_swept_layers_is_explained(session, budget):
    with pytest.raises(CannotStart) as raised:
        sweep(session, PRODUCT + "  z: {op: Tanh, args: [y]}", "z", budget=budget)
    assert "`y`" in raised.value.result.problems[0].message


def test_a_layer_that_takes_no_strategy_is_named(session):
    text = PRODUCT.replace("[[1, 2], [1, 1]]", "[[1, 1], [1, 1]]")
    with pytest.raises(SweepError, match=r"layer `z` takes no strategy.*these take one: y"):
        sweep(session, text + "  z: {op: Reshape, args: [y, [24]]}", "z")


def test_the_findings_do_not_depend_on_the_number_of_workers(session):
    with Session(Options(jobs=3, cache=None)) as other:
        found = [sweep_as_json(sweep(each, MLP, budget=24)) for each in (session, other)]
    assert found[0] == found[1]


def test_a_sweep_keeps_max_memory_and_shows_the_headroom(session):
    net = "inputs: {x: [512, 512]}\nlayers: {y: {op: ReLU, args: [x]}}\n"
    findings = sweep(session, TWO + net + "expect: {max_memory: 100M}")
    peaks = sorted({trial.cost.peak for trial in findings.ranking})
    assert len(peaks) > 1
    tight = sweep(session, TWO + net + f"expect: {{max_memory: {peaks[0]}}}")
    assert {trial.cost.peak for trial in tight.ranking} == {peaks[0]}
    assert {trial.reason for trial in tight.ended(Ending.OVER_BUDGET)} == {"over `max_memory`"}
    assert "leaves 0 bytes of `max_memory` free" in sweep_as_text(tight, Style(), 3)
