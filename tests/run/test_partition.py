from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from shardcase.api import Partition


@settings(max_examples=100)
@given(st.text(), st.integers(1, 40))
def test_a_case_is_in_exactly_one_partition(case_id, total):
    assert sum(Partition(number, total).holds(case_id) for number in range(1, total + 1)) == 1


def test_a_case_stays_where_it_is_on_every_machine_and_release():
    # `printf cases/mlp.yaml | sha256sum` begins with these digits.
    assert Partition(0xA59F20A66F0AEC52 % 1000 + 1, 1000).holds("cases/mlp.yaml")


def test_similar_ids_spread_evenly():
    ids = [f"cases/mlp.yaml[hidden={8 * number}]" for number in range(4000)]
    sizes = Counter(n for case_id in ids for n in range(1, 5) if Partition(n, 4).holds(case_id))
    assert all(900 < size < 1100 for size in sizes.values())
