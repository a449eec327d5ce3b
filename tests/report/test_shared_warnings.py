"""A warning that several cases of a file share is shown once, and stays on each case."""

import json

from report.samples import entry
from shardcase.problem import Place, Problem
from shardcase.report.contents import Run
from shardcase.report.reporter import Reporter

OLD_NAME = Problem("`GatherV2` is an old name", Place("shared.yaml", 3, 5, "y: GatherV2"))
OTHER = Problem("the strategy was not applied", Place("a.yaml", 4, 1, "z: 1"))
ENTRIES = [
    entry("a.yaml::one", warnings=(OLD_NAME,)),
    entry("a.yaml::two", warnings=(OLD_NAME, OTHER)),
    entry("a.yaml::three", warnings=(OLD_NAME, OTHER)),
    entry("b.yaml", warnings=(OLD_NAME,)),
]


def printed(capsys, **options):
    reporter = Reporter(**options)
    for each in ENTRIES:
        reporter.add_entry(each, None)
    reporter.finish(Run("2.10.0"))
    return capsys.readouterr().out


def test_the_terminal_shows_it_once_for_each_file(capsys, tmp_path):
    output = printed(capsys, json=tmp_path / "run.json")
    assert (output.count(OLD_NAME.message), output.count(OTHER.message)) == (2, 1)
    assert "PASSED a.yaml::two (1 warning as above)\n" in output
    assert "PASSED a.yaml::three (2 warnings as above)\nPASSED b.yaml\n" in output
    cases = json.loads((tmp_path / "run.json").read_text())["cases"]
    assert [len(case["warnings"]) for case in cases] == [1, 2, 2, 1]


def test_a_quiet_run_hides_a_case_that_has_nothing_new(capsys):
    output = printed(capsys, quiet=True)
    assert "a.yaml::two" in output
    assert "a.yaml::three" not in output


def test_github_gets_one_annotation_for_it(capsys, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    assert printed(capsys).count("::warning ") == 3
