"""The check can fail: each damage to what the compiler emitted is found, and told rightly."""

import pytest

from shardcase.case import load_text
from shardcase.verdict.numerics import numerics_problem


@pytest.fixture(scope="module")
def found(in_mindspore):
    return in_mindspore("mutate.py")


def test_what_is_not_damaged_verifies(found):
    sound = [numerics for (_, what), numerics in found.items() if what in ("none", "scale 1")]
    assert [numerics.verified for numerics in sound] == [True] * 8


def test_dropping_any_collective_is_caught(found):
    drops = {key: numerics for key, numerics in found.items() if key[1].startswith("drop")}
    assert [key for key, numerics in drops.items() if not numerics.mismatches] == []
    assert {what.split()[-1] for _, what in drops} == {
        "AllGather",
        "AllReduce",
        "AlltoAll",
        "NeighborExchangeV2",
        "NeighborExchangeV2Grad",
        "Receive",
        "ReduceScatter",
        "Send",
    }


@pytest.mark.parametrize("case", ["forward", "half"])
@pytest.mark.parametrize("what", ["swap parameters", "swap gathered"])
def test_swapping_two_ranks_slices_is_caught(found, case, what):
    assert [mismatch.name for mismatch in found[case, what].mismatches] == ["out"]


@pytest.mark.parametrize("factor", [1.01, 2])
def test_scaling_a_gradient_is_caught_even_where_adam_hides_it_from_the_weights(found, factor):
    for case, name in (("grad", "x"), ("train", "moment1.w1")):
        mismatch = found[case, f"scale {factor}"].mismatches[0]
        assert (mismatch.name, mismatch.factor) == (name, factor)


@pytest.mark.parametrize(
    ("case", "what", "layer"),
    [
        ("forward", "drop 0 AllGather", "act"),
        ("forward", "drop 1 AllReduce", "down"),
        ("forward", "nan", "act"),
        ("half", "swap parameters", "down"),
        ("train", "drop 1 AllReduce", "down"),
        ("pipeline", "drop 0 Send", "down"),
        ("halo", "drop 0 NeighborExchangeV2", "conv"),
    ],
)
def test_the_first_layer_that_diverges_is_named(found, case, what, layer):
    assert found[case, what].divergence.name == layer


@pytest.mark.parametrize(("what", "layer"), [("drop 2 AllReduce", "down"), ("scale 2", "up")])
def test_a_fault_in_the_backward_pass_blames_no_forward_value(found, what, layer):
    assert (found["train", what].divergence, found["train", what].layer) == (None, layer)


def test_nan_on_the_ranks_alone(found):
    assert found["forward", "nan"].mismatches[0].actual == "nan"


def test_a_rank_that_skips_a_collective_leaves_the_other_waiting(found):
    (case,) = load_text("inputs: {x: [2]}\nlayers: {y: {op: Neg, args: [x]}}")
    problem = numerics_problem(case, found["forward", "one rank skips"])
    assert problem.message == "the ranks wait for each other forever"
    assert problem.details == (
        "rank 0: at AllGather with float32 [2, 4], waiting for rank 1",
        "rank 1: at the end of the step",
    )


def test_a_value_of_the_wrong_shape(found):
    stall = found["forward", "short"].stall
    assert (stall.cause, stall.waits[0].layer) == ("misfit", "act")


def test_a_fault_of_our_evaluator_is_not_blamed_on_the_compiler(found):
    numerics = found["forward", "bad evaluator"]
    assert not numerics.verified
    assert not numerics.wrong
    assert "even without sharding" in numerics.obstacle
