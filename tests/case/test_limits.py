"""Input beyond a limit is refused by name. benchmarks/loading.py times the same texts."""

import pytest

from case.oversized import OVERSIZED
from case.texts import BLOCK, TENSORS, one, problems
from shardcase.case import Case, limits, load_text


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


@pytest.mark.parametrize("extra", [0, 1])
def test_included_files_count_together_and_each_once(tmp_path, extra):
    sizes = [limits.FILE_BYTES] * (limits.INCLUDED_BYTES // limits.FILE_BYTES - 1)
    sizes += [limits.FILE_BYTES - 100, 100 + extra]
    names = [f"part{number}.yaml" for number in range(len(sizes))]
    for name, size in zip(names, sizes, strict=True):
        (tmp_path / name).write_text("vars: {n: 1} #".ljust(size, "x"))
    text = f"include: [{', '.join(names)}]\n{TENSORS}layers: {{y: {{op: ReLU, args: [x]}}}}\n"
    cases = load_text(text + "cases: {a: {}, b: {}}\n", str(tmp_path / "case.yaml"))
    if extra:
        ((problem,),) = (case.problems for case in cases)
        assert "together larger than the limit of 16 MB" in problem.message
        assert problem.place.file.endswith("case.yaml")
    else:
        assert [type(case) for case in cases] == [Case, Case]
