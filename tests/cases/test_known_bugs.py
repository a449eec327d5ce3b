"""The table of known bugs, their case files and their documentation tell one story.

`xfail` accepts any failure, so these tests also hold each bug to its own kind and name.
"""

import re
from collections import Counter
from pathlib import Path

import pytest

from shardcase.api import Outcome, load
from shardcase.verdict.known_bugs import KNOWN_BUGS

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "cases" / "known-bugs"
each_bug = pytest.mark.parametrize("bug", KNOWN_BUGS, ids=lambda bug: bug.name)

SHOWS = {
    "wrong-numbers": lambda result: result.numerics and result.numerics.mismatches,
    "wrongly-refused": lambda result: result.refusal,
    "crash": lambda result: "MindSpore crashed in its pass" in result.problems[0].message,
}
# The value can only be wrong where the index is used, and that is wrong too.
ALSO_SHOWS = {"max-with-value-second-output": {"argmax-local-index"}}


def named(result, start="this is"):
    text = "\n".join(problem.fix for problem in result.problems)
    return set(re.findall(rf"{start} MindSpore's known bug `(.*?)`", text))


@each_bug
def test_a_known_bug_fails_in_its_own_way_and_is_named(bug, session):
    case = next(case for case in load(FOLDER / f"{bug.name}.yaml") if case.xfail)
    result = session.judge(case)
    if result.outcome == Outcome.SKIPPED:
        pytest.skip(result.reason)
    assert case.tags == (bug.kind,)
    assert result.outcome == Outcome.XFAILED
    assert SHOWS[bug.kind](result)
    assert named(result) == {bug.name, *ALSO_SHOWS.get(bug.name, ())}
    assert bug.workaround in result.problems[0].fix


@each_bug
def test_a_known_bug_has_a_sound_neighbour(bug):
    assert any(not case.xfail for case in load(FOLDER / f"{bug.name}.yaml"))


def test_the_table_the_files_and_the_docs_have_the_same_bugs():
    page = (ROOT / "docs" / "known-bugs.md").read_text()
    rows = re.findall(r"^\| \[(.*?)\]\(\.\./cases/known-bugs/\1\.yaml\) \| (\w+) \|", page, re.M)
    assert sorted(rows) == sorted((bug.name, bug.status) for bug in KNOWN_BUGS)
    assert {file.stem for file in FOLDER.iterdir()} == {bug.name for bug in KNOWN_BUGS}


def test_the_readme_counts_them():
    count = Counter(word for bug in KNOWN_BUGS for word in (bug.status, bug.kind))
    assert (
        f"{len(KNOWN_BUGS)}: {count['undocumented']} undocumented, {count['documented']} "
        f"documented by MindSpore, {count['unlisted']} in unlisted operators; "
        f"{count['wrong-numbers']} of them give wrong numbers"
    ) in (ROOT / "README.md").read_text()


TWO_DEVICES = "parallel: {parallel_mode: semi_auto_parallel, device_num: 2}\n"
OTHER_CASES = {
    "inside an nn layer": (
        """
inputs: {x: [4, 4]}
training: true
layers: {y: {nn: BatchNorm1d, attrs: {num_features: 4}, args: [x]}}
""",
        {"batch-norm-statistics"},
    ),
    "a gradient that shows at an earlier layer": (
        """
inputs: {x: {shape: [4, 4], init: 1}}
step: grad
layers:
  before: {op: Neg, args: [x]}
  y: {op: ReduceMin, args: [before, 0], strategy: [[2, 1]]}
""",
        {"reduce-max-tie-gradient"},
    ),
    "only the first of two bugs shows": (
        """
inputs: {x: [4, 4]}
training: true
layers:
  norm: {nn: BatchNorm1d, attrs: {num_features: 4}, args: [x]}
  y: {op: Argmax, args: [norm], strategy: [[1, 2]]}
""",
        {"batch-norm-statistics"},
    ),
    "a wrong index from another operator": (
        """
inputs: {x: [4, 4]}
layers: {y: {fn: mint.argmax, args: [x, 0]}}
""",
        set(),
    ),
    "another refusal, beside a OneHot with int64 indices": (
        """
inputs: {ids: {shape: [2], dtype: int64, init: 1}, other: {shape: [2], dtype: int32, init: 1}}
consts: {hot: {shape: [], init: 1}, cold: {shape: [], init: 0}}
layers:
  hots: {op: OneHot, args: [ids, 4, hot, cold], strategy: [[1, 1], [], []]}
  y: {op: Concat, args: [[ids, other]], strategy: [[3], [3]]}
outputs: [hots, y]
""",
        set(),
    ),
}


@pytest.mark.parametrize("name", OTHER_CASES)
def test_another_case_gets_the_name_of_its_own_bug_or_none(name, judge):
    text, bugs = OTHER_CASES[name]
    result = judge(TWO_DEVICES + text + "expect: {numerics: true}")
    assert result.outcome == Outcome.FAILED
    assert named(result) == bugs
    assert not named(result, "the cause may be")
