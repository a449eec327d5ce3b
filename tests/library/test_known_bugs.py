"""`xfail` accepts any failure, so these tests hold each known bug to its own kind."""

from pathlib import Path

import pytest

from shardcase.api import Outcome, load

ROOT = Path(__file__).parents[2]
FILES = sorted((ROOT / "cases" / "known-bugs").iterdir())

SHOWS = {
    "wrong-numbers": lambda result: result.numerics and result.numerics.mismatches,
    "wrongly-refused": lambda result: result.refusal,
    "crash": lambda result: "SIGSEGV" in result.problems[0].message,
}


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_known_bug_fails_in_the_way_that_its_tag_says(file, session):
    case = next(case for case in load(file) if case.xfail)
    result = session.judge(case)
    if result.outcome == Outcome.SKIPPED:
        pytest.skip(result.reason)
    (kind,) = case.tags
    assert result.outcome == Outcome.XFAILED
    assert SHOWS[kind](result)


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_known_bug_has_a_sound_neighbour_and_is_documented(file):
    assert any(not case.xfail for case in load(file))
    assert f"known-bugs/{file.name}" in (ROOT / "docs" / "known-bugs.md").read_text()
