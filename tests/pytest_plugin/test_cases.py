from pathlib import Path
from xml.etree import ElementTree

import pytest

VARIANTS = """\
tags: [tensor-parallel, skip]
cases:
  good: {}
  wrong: {expect: {slices: {w1: [1, 1]}}}
  later: {skip: not today}
  known: {xfail: a known bug, expect: {slices: {w1: [1, 1]}}}
  mended: {xfail: a known bug}
"""


@pytest.fixture(scope="module")
def cases(shared_project):
    shared_project.mlp("cases/plain")
    shared_project.mlp("cases/sizes", "matrix: {n: [8, 16]}\n", hidden="$n")
    shared_project.mlp("cases/variants", VARIANTS)
    shared_project.write("cases/broken.yaml", "layer: {}")
    return shared_project


def pytest_in(project, *args):
    plugins = ("-p", "shardcase.pytest_plugin", "-p", "xdist", "--strict-markers")
    only_these = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return project.finish(project.start(*plugins, *args, module="pytest", **only_these))


def collected(project, *args):
    out = pytest_in(project, "--shardcase", "--collect-only", "-q", *args).out
    return [line for line in out.splitlines() if line.startswith("cases/")]


def test_it_is_inert_until_asked_for(cases):
    assert pytest_in(cases, "cases").status == pytest.ExitCode.NO_TESTS_COLLECTED


def test_items_have_our_ids(cases):
    assert collected(cases, "cases") == cases.command("list", "cases").out.splitlines()


def test_selection_by_id_tag_and_keyword(cases):
    ids = ["cases/sizes.yaml[n=16]", "cases/variants.yaml::good"]
    assert collected(cases, *ids) == ids
    assert collected(cases, "cases", "-m", "tensor-parallel", "-k", "goo") == ids[1:]


def test_outcomes_under_xdist_and_then_the_last_failed(cases):
    report = cases.signs / "junit.xml"
    ran = pytest_in(cases, "--shardcase", "cases", "-n", "2", "--junitxml", report)
    assert "3 failed, 4 passed, 1 skipped, 1 xfailed" in ran.out
    assert "cases/variants.yaml:" in ran.out and "Traceback" not in ran.out
    tests = list(ElementTree.parse(report).iter("testcase"))
    assert len({(test.get("classname"), test.get("name")) for test in tests}) == 9
    assert all(test.get("name") for test in tests)
    assert collected(cases, "cases", "--lf") == [
        "cases/broken.yaml",
        "cases/variants.yaml::wrong",
        "cases/variants.yaml::mended",
    ]
    cases.wait_until(lambda: not cases.processes())


def test_a_config_is_an_item_only_if_it_is_named(project):
    config = Path(__file__).parents[2] / "cases/mindformers/configs/dense.yaml"
    project.write("cases/dense.yaml", config.read_text())
    project.write("cases/case.yaml", "mindformers: dense.yaml\n")
    assert collected(project, "cases") == ["cases/case.yaml"]
    assert collected(project, "cases/dense.yaml") == ["cases/dense.yaml"]
