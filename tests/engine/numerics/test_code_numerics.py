"""Numerics for scripts and MindFormers configs, against the same step unsharded."""

import json
from pathlib import Path

import pytest

from shardcase.case import load_text
from shardcase.run import Options, Session
from shardcase.verdict.result import Outcome

SCRIPTS = Path(__file__).with_name("scripts")
QWEN3 = Path(__file__).parents[3] / "cases" / "mindformers" / "configs" / "dense.yaml"


@pytest.fixture
def check(judge):
    def check(file, **script):
        keys = {
            "script": {"file": str(SCRIPTS / file), **script},
            "parallel": {"device_num": 2},
            "expect": {"numerics": True},
        }
        return judge(json.dumps(keys), allow_import=True)

    return check


@pytest.mark.parametrize("variant", ["library", "all-reduce"])
def test_clipping_by_the_global_norm_passes(check, variant):
    result = check("clipping.py", args=[variant, "0.01"])
    assert result.outcome is Outcome.PASSED, result.problems
    compared = {item.name: item.largest_value for item in result.numerics.compared}
    weights = {"split", "whole", "moments.split", "moments.whole", "global_step"}
    assert compared.keys() == {"result", *weights}
    assert 0 < compared["moments.split"] < 0.01


def test_clipping_by_the_local_norm_fails_even_if_the_first_batch_is_below_the_limit(check):
    result = check("clipping.py", args=["local", "3"])
    assert result.outcome is Outcome.FAILED
    assert "the change of `split` differs from one device's" in result.problems[0].message
    assert any("times as large" in note for note in result.numerics.notes)
    assert "where Maximum compares a number with a limit" in result.numerics.notes[0]


@pytest.mark.parametrize("function", ["from_a_queue", "data_parallel", "pipeline"])
def test_the_usual_ways_to_train_pass(check, function):
    result = check("training.py", function=function)
    assert result.outcome is Outcome.PASSED, result.problems
    assert {"front.weight", "back.weight"} <= {item.name for item in result.numerics.compared}


def test_a_pipeline_with_its_own_reducer_and_statistics_passes(check):
    result = check("training.py", function="own_reducer")
    assert result.outcome is Outcome.PASSED, result.problems
    compared = {item.name for item in result.numerics.compared}
    assert {"0.weight", "1.weight", "total"} <= compared and "mean" not in compared
    assert any("`mean` gets NaN or infinity" in note for note in result.numerics.notes)


@pytest.mark.parametrize(
    ("file", "script", "reason"),
    [
        ("clipping.py", {"args": ["local", "1e9"]}, "only while that limit is not reached"),
        ("clipping.py", {"args": ["counted-twice", "0.01"]}, "the code itself calls AllReduce"),
        ("clipping.py", {"args": ["own-constant", "0.01"]}, "a constant that depends on the rank"),
        ("training.py", {"function": "scaled_by_a_setting"}, "`gradients_mean` scales"),
        ("training.py", {"function": "without_an_update"}, "wrong gradients would pass"),
        ("training.py", {"function": "update_outside_the_graph"}, "update were not checked"),
        ("training.py", {"function": "own_reducer_that_waits_for_all"}, "reads `accu_grads`"),
    ],
)
def test_what_proves_nothing_is_unverified(check, file, script, reason):
    result = check(file, **script)
    assert result.outcome is Outcome.UNVERIFIED
    assert reason in result.problems[0].message


def test_a_tiny_qwen3_under_data_and_tensor_parallelism_passes(mindformers_python):
    keys = {
        "mindformers": {"config": str(QWEN3), "set": {"model.model_config.num_hidden_layers": 1}},
        "expect": {"numerics": True},
    }
    (case,) = load_text(json.dumps(keys), allow_import=True)
    with Session(Options(python=mindformers_python, cache=None)) as session:
        result = session.judge(case)
    assert result.outcome is Outcome.PASSED, result.problems
    compared = {item.name for item in result.numerics.compared}
    assert "adam_m.embedding.word_embeddings.weight" in compared
