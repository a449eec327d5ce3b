"""Input beyond a limit is refused by name. benchmarks/loading.py times the same texts."""

import pytest

from case.oversized import OVERSIZED
from case.texts import BLOCK, TENSORS, one, problems


@pytest.mark.parametrize("make", OVERSIZED.values(), ids=OVERSIZED)
def test_it_is_refused_with_its_limit(make):
    found = problems(make())
    assert any("limit" in problem.message for problem in found), found
    assert all(problem.place for problem in found)


def test_the_limit_on_layers_is_reached():
    text = f"{TENSORS}{BLOCK}layers: {{y: {{cell: block, args: [x], repeat: 10000}}}}\n"
    assert one(text + "expect: {slices: {y.9999.w: [1]}}").program.main.layers["y"].repeat == 10000


def test_a_flood_of_mistakes_is_cut_short():
    found = problems(
        "layers:\n" + "".join(f"  a{i}: {{op: A, args: [b{i}]}}\n" for i in range(999))
    )
    assert len(found) == 201
    assert "stopped after 200 mistakes" in found[-1].message
