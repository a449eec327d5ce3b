import math
import re
from pathlib import Path

import pytest

import shardcase
from shardcase import api


def test_the_package_offers_the_names_of_the_api():
    assert set(shardcase.__all__) == set(api.__all__) - {"run"} | {"run_cases"}
    assert all(getattr(shardcase, name) for name in shardcase.__all__)
    assert shardcase.run_cases is api.run


def test_load_and_run(project):
    project.mlp("a", "tags: [mine]\n")
    project.mlp("b")
    [result] = api.run(api.load(project.folder, tags=["mine"]), api.Options(cache=None))
    assert result.outcome is api.Outcome.PASSED
    assert result.plans[0].slices == {"w1": (32, 8), "w2": (8, 32)}
    assert [collective.op for collective in result.plans[0].collectives] == ["AllReduce"]


def test_mistakes_of_the_caller_are_named():
    with pytest.raises(api.CaseNotFound):
        api.load("no-such-file.yaml")
    with pytest.raises(TypeError, match="load"):
        api.run("cases")
    for options in ({"jobs": 0}, {"timeout": math.nan}, {"memory_limit": -1}):
        with pytest.raises(ValueError, match="above 0"):
            api.Options(**options)


def test_a_case_ends_with_a_result_even_after_an_internal_error(project, session, monkeypatch):
    monkeypatch.setattr("shardcase.run.answerer.judge", lambda *_: 1 / 0)
    project.mlp("a")
    project.mlp("b")
    results = list(session.run(api.load(project.folder)))
    assert [result.outcome for result in results] == ["crashed", "crashed"]
    assert "internal error in shardcase: ZeroDivisionError" in results[0].problems[0].message


def test_a_closed_session_says_so(project):
    project.mlp("a")
    session = api.Session(api.Options(cache=None))
    session.close()
    with pytest.raises(RuntimeError, match="closed"):
        session.run(api.load(project.folder))


def test_the_examples_of_the_manual_run(project, monkeypatch, capsys):
    manual = Path(__file__).parents[1] / "docs/api.md"
    examples = re.findall(r"```python\n(.*?)```", manual.read_text(), re.DOTALL)
    project.mlp("cases/mlp")
    monkeypatch.chdir(project.folder)
    assert len(examples) == 2
    for example in examples:
        exec(example, {})
    assert "cases/mlp.yaml 0 {'w1': (32, 8)" in capsys.readouterr().out
