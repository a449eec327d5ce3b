import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardcase.evaluate.rounding import COARSE, as_typed
from shardcase.evaluate.slices import Slice, closest, on_devices
from shardcase.evaluate.tensor_comparison import Piece, TargetTensor, compare
from shardcase.protocol.comparison import Comparison, Mismatch, Tolerance

WHOLE = np.float32([[1, -2], [3, 4], [-5, 6], [7, 8]])


def halves(first, second, whole=WHOLE, tolerance=None, **target):
    pieces = [
        Piece((rank,), np.asarray(values), Slice(whole.shape).rows(2, rank))
        for rank, values in enumerate((first, second))
    ]
    return compare(TargetTensor(("output", "y"), whole, tolerance or Tolerance(), **target), pieces)


def test_a_mismatch_has_the_rank_and_the_index_in_the_whole():
    found = halves(WHOLE[:2], np.float32([[-5, 6.5], [9, 8]]))
    assert found == Mismatch("output", "y", (1,), (3, 0), "9", "7", "2", "0.0015", 2, 8)


def test_equal_values_agree():
    assert halves(WHOLE[:2], WHOLE[2:]) == Comparison("output", "y", 0, 8)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_the_default_tolerance_is_relative_to_the_largest_value(scale):
    whole = WHOLE * np.float32(scale)
    assert isinstance(halves(whole[:2] * 1.00005, whole[2:], whole), Comparison)
    assert isinstance(halves(whole[:2] * 1.001, whole[2:], whole), Mismatch)


@pytest.mark.parametrize(
    ("tolerance", "precision", "agrees"),
    [
        (Tolerance(), "float32", False),
        (Tolerance(), "float16", True),
        (Tolerance(rtol=1e-2), "float32", True),
        (Tolerance(atol=0.1), "float32", True),
        (Tolerance(rtol=1e-6), "bfloat16", False),
        (Tolerance(rtol=0, atol=0.009), "bfloat16", False),
    ],
)
def test_tolerances(tolerance, precision, agrees):
    found = halves(WHOLE[:2] + 0.01, WHOLE[2:], tolerance=tolerance, precision=precision)
    assert isinstance(found, Comparison) == agrees


@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf])
def test_nan_or_infinity_on_one_side_is_a_mismatch_whatever_the_tolerance(odd):
    spoilt = np.where(WHOLE == 6, np.float32(odd), WHOLE)
    wide = Tolerance(1e9, 1e9)
    assert halves(spoilt[:2], spoilt[2:], WHOLE, wide).index == (2, 1)
    assert halves(WHOLE[:2], WHOLE[2:], spoilt, wide).index == (2, 1)
    assert isinstance(halves(spoilt[:2], spoilt[2:], spoilt), Comparison)
    assert halves(spoilt[:2] + 1, spoilt[2:], spoilt).ranks == (0,)


def test_integers_must_be_equal():
    whole = np.int64([2**62, 1, 2, 3])
    assert halves(whole[:2] + np.int64([1, 0]), whole[2:], whole).index == (0,)


def test_replicas_that_are_each_near_enough_must_also_be_near_each_other():
    pieces = [Piece((rank,), WHOLE + shift, Slice((4, 2))) for rank, shift in ((0, 0.4), (3, -0.4))]
    found = compare(TargetTensor(("output", "y"), WHOLE, Tolerance(0, 0.5)), pieces)
    assert (found.ranks, found.replica) == ((3,), 0)


def test_a_slice_that_no_rank_holds():
    top = Piece((0,), WHOLE[:2], Slice((4, 2)).rows(2, 0))
    found = compare(TargetTensor(("output", "y"), WHOLE, Tolerance()), [top, top])
    assert (found.ranks, found.index) == ((), (2, 0))


def test_a_wrong_shape():
    found = halves(WHOLE[:2], WHOLE[1:])
    assert (found.actual, found.expected) == ("the shape [3, 2]", "the shape [2, 2]")


def test_one_factor_on_all_elements_is_named():
    assert halves(WHOLE[:2] * 8, WHOLE[2:] * 8).factor == 8
    assert halves(WHOLE[:2] * 8, WHOLE[2:]).factor is None


@pytest.mark.parametrize(
    ("values", "allowance", "above_noise", "varied"),
    [
        ([0, 0], 0, False, False),
        ([np.nan, np.inf], 0, False, False),
        ([], 0, False, False),
        ([1e-9, -2e-9], 1e-9, False, False),
        ([3, 3], 0, True, False),
        ([1e-9, -2e-9], 0, True, True),
    ],
)
def test_what_a_tensor_can_prove(values, allowance, above_noise, varied):
    target = TargetTensor(("gradient", "x"), np.float32(values), Tolerance(), allowance=allowance)
    assert (target.above_noise, target.varied) == (above_noise, varied)


@settings(max_examples=60)
@given(st.lists(st.integers(1, 3), min_size=1, max_size=3), st.data())
def test_the_ranks_slices_cover_a_tensor_evenly_and_can_be_recognised(matrix, data):
    order = data.draw(st.permutations(range(len(matrix))))
    uses = [data.draw(st.sampled_from([0, 1, None])) for _ in matrix]
    axes = [[axis for axis in order if uses[axis] == dimension] for dimension in (0, 1)]
    shape = tuple(2 * math.prod(matrix[axis] for axis in entry) for entry in axes)
    whole = np.arange(math.prod(shape)).reshape(shape)
    slices = [on_devices(shape, tuple(matrix), axes, rank) for rank in range(math.prod(matrix))]
    counts = np.bincount(np.concatenate([part.of(whole).ravel() for part in slices]))
    replicas = math.prod(size for size, use in zip(matrix, uses, strict=True) if use is None)
    assert counts.tolist() == [replicas] * whole.size
    assert [closest(part.of(whole), whole) for part in slices] == slices


def test_the_first_axis_of_a_dimension_is_the_major_one():
    firsts = [on_devices((6,), (2, 3), [(1, 0)], rank).of(np.arange(6))[0] for rank in range(6)]
    assert firsts == [0, 2, 4, 1, 3, 5]


def test_half_precision():
    values = np.float32([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-11, -1e5, np.nan])
    with np.errstate(over="ignore"):
        half = [1 + 2**-8, 1 + 3 * 2**-8, 1, -np.inf, np.nan]
        np.testing.assert_array_equal(as_typed(values, "float16"), half)
    np.testing.assert_array_equal(as_typed(values, "bfloat16"), [1, 1 + 2**-6, 1, -99840, np.nan])


@settings(max_examples=60)
@given(st.lists(st.floats(-(2.0**100), 2.0**100, width=32), min_size=2))
def test_coarse_rounding_keeps_order_and_rounded_values(numbers):
    values = np.sort(np.float32(numbers))
    for rounding in COARSE:
        rounded = rounding(values, "float32")
        assert (np.diff(rounded) >= 0).all()
        assert (rounding(rounded, "float32") == rounded).all()
        np.testing.assert_allclose(rounded, values, rtol=2**-16, atol=1e-40)
