import numpy as np

from shardcase.evaluate.replacements import REPLACEMENTS


def test_stand_ins_and_their_gradients_equal_plain_operators(in_mindspore):
    errors = in_mindspore("plain_maths.py")
    assert len(errors) == 19
    assert {name: found for name, found in errors.items() if not max(found) < 2e-5} == {}


def test_all_finite_is_true_on_an_overflow():
    fine, spoilt = np.float32([1, 2]), np.float32([1, np.inf])
    assert REPLACEMENTS["AllFinite"]((fine, spoilt))
    assert not REPLACEMENTS["AllFinite"]((fine, fine))


def test_square_sum_all_keeps_its_operands_apart():
    assert REPLACEMENTS["SquareSumAll"](np.array([1.0, -2.0]), np.array([3.0, 4.0])) == (5, 25)
