"""The arithmetic that lists candidates, against brute force."""

import itertools
import math

from hypothesis import given, settings
from hypothesis import strategies as st

from shardcase.search.candidates import ANY_SIZE, Space

SHAPES = st.lists(st.sampled_from([ANY_SIZE, 1, 2, 3, 4, 6, 16]), max_size=3).map(tuple)
SPACES = st.builds(
    Space, st.lists(SHAPES, min_size=1, max_size=2).map(tuple), st.sampled_from([2, 4, 8, 24])
)


@settings(max_examples=60)
@given(SPACES)
def test_a_space_holds_every_split_that_divides_the_shapes_and_the_devices(space):
    def splits(shape):
        divisors = ([n for n in range(1, space.devices + 1) if size % n == 0] for size in shape)
        return [s for s in itertools.product(*divisors) if space.devices % math.prod(s) == 0]

    expected = set(itertools.product(*map(splits, space.shapes)))
    assert set(space) == expected
    assert space.size == len(expected)
    assert all(strategy in space for strategy in expected)
    assert set(space.combined([*dict.fromkeys(space.aligned_cuts())])) <= expected


def test_the_three_cuts_of_a_product_combine_to_its_twenty_strategies():
    space = Space(((16, 32), (32, 128)), 8)
    combined = [*space.combined([(0, None), (1, 0), (None, 1)])]
    powers = itertools.product([1, 2, 4, 8], repeat=3)
    assert sorted(combined) == sorted(((m, k), (k, n)) for m, k, n in powers if m * k * n <= 8)
    assert set(combined[:3]) == {((8, 1), (1, 1)), ((1, 8), (8, 1)), ((1, 1), (1, 8))}


def test_a_huge_space_is_counted_without_being_listed():
    assert Space(((1024,) * 8,) * 6, 1024).size == math.comb(18, 8) ** 6
