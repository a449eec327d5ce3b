import json
from dataclasses import replace

import pytest

from report.samples import entry, hostile_entry, shardcase, workflow_commands, write_report
from shardcase.problem import Problem
from shardcase.protocol.plan import Collective, Plan
from shardcase.report.reading import read_report

MINIMAL = {
    "id": "cases/mlp.yaml",
    "file": "cases/mlp.yaml",
    "outcome": "failed",
    "message": "it broke",
    "warnings": ["old name"],
    "seconds": 0.21,
    "cached": False,
    "plans": [],
}
SUM = Collective("AllReduce", (0, 1, 2, 3), 3072, "forward", "down")
PLAN = Plan(0, {"down": ((1, 4), (4, 1))}, {"w": (8, 32), "v": None}, (SUM,), 3072, 1024)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def part(tmp_path):
    def write(index, ids=None, name=None, outcome="passed", **run):
        ids = [f"a.yaml[n={index}]"] if ids is None else ids
        run = {"partition": (index, 3), "selection": "abc", "selected": len(ids), **run}
        path = tmp_path / (name or f"{index}.json")
        return write_report(path, [entry(id, outcome) for id in ids], **run).name

    return write


def test_a_report_reads_back_as_it_was_written(tmp_path):
    entries = [hostile_entry(), entry(plans=(PLAN,), numerics={"verified": True}, cached=True)]
    report = read_report(write_report(tmp_path / "a.json", entries, partition=(2, 3)))
    assert list(report.cases) == entries
    assert report.run.partition == (2, 3)


def test_the_minimal_form_survives_a_merge(tmp_path):
    content = {"format": 1, "mindspore": "2.10.0", "cases": [{**MINIMAL, "later": 1}], "more": 2}
    (tmp_path / "a.json").write_text(json.dumps(content), encoding="utf-16")
    result = shardcase("merge", "a.json", "--json", "b.json", "--junit", "b.xml")
    assert result.exit_code == 1
    assert MINIMAL.items() <= json.loads((tmp_path / "b.json").read_text())["cases"][0].items()
    assert "it broke" in (tmp_path / "b.xml").read_text()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b'{"format": 1, "cases": [', "a.json:1:25 is not valid JSON"),
        (b"\xff\xfe\xfd", "is not JSON"),
        (b"[" * 100_000, "is not JSON"),
        ([], "is no shardcase report"),
        ({"format": True}, "is no shardcase report"),
        ({"format": 2}, "Upgrade shardcase"),
        ({"format": 1}, "cases: is missing"),
        ({"format": 1, "cases": [7]}, "cases[0]: should be an object"),
        ({"format": 1, "cases": [{**MINIMAL, "outcome": "ok"}]}, "cases[0].outcome: should be"),
        ({"format": 1, "cases": [{**MINIMAL, "seconds": float("nan")}]}, "cases[0].seconds"),
        ({"format": 1, "cases": [{**MINIMAL, "plans": [{}]}]}, "plans[0].rank: is missing"),
        ({"format": 1, "cases": [], "partition": {"index": 3, "count": 2}}, "no partition 3 of 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_report_gets_a_clear_error(tmp_path, content, message):
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    (tmp_path / "a.json").write_bytes(data)
    for arguments in (["merge", "a.json"], ["diff", "a.json", "a.json"]):
        result = shardcase(*arguments)
        assert result.exit_code == 2
        assert message in result.stderr


def test_a_missing_report_or_an_empty_folder_is_an_error():
    assert "can't read gone.json: No such file" in shardcase("merge", "gone.json").stderr
    assert "holds no .json report" in shardcase("merge", ".").stderr


def test_merge_joins_partitions_in_order(part, tmp_path):
    part(1, ["a.yaml[n=10]", "a.yaml[n=1]"]), part(2), part(3, [])
    for _ in range(2):  # the second time, the folder also holds the output
        assert shardcase("merge", ".", "--json", "all.json").exit_code == 0
    whole = json.loads((tmp_path / "all.json").read_text())
    assert [case["id"][6:] for case in whole["cases"]] == ["[n=1]", "[n=2]", "[n=10]"]
    assert (whole["partition"], whole["selected"]) == (None, 3)


def test_merge_fails_for_a_bad_case_or_one_that_did_not_run(part):
    assert shardcase("merge", part(1), part(2), part(3, outcome="crashed")).exit_code == 1
    result = shardcase("merge", part(1), part(2), part(3, selected=4))
    assert result.exit_code == 1
    assert "3 not run" in result.output


@pytest.mark.parametrize(
    ("third", "message"),
    [
        (None, "partition 3/3 is missing"),
        ({"partition": (2, 3)}, "partition 2/3 is doubled, in 2.json and 3.json"),
        ({"partition": (3, 4)}, "3 partitions in 1.json and 4 partitions in 3.json"),
        ({"partition": None}, "no --partition in 3.json"),
        ({"mindspore": "2.7.0"}, "2.10.0 in 1.json and 2.7.0 in 3.json"),
        ({"selection": "other"}, "different cases"),
        ({"numerics": True}, "--numerics in 3.json"),
        ({"interrupted": True}, "3.json was interrupted"),
        ({"ids": ["a.yaml[n=1]"]}, "case a.yaml[n=1] is doubled"),
    ],
)
def test_merge_refuses_what_is_not_one_run(part, tmp_path, third, message):
    files = [part(1), part(2), *([] if third is None else [part(3, **third)])]
    result = shardcase("merge", *files, "--json", "all.json")
    assert result.exit_code == 2
    assert message in result.stderr
    assert not (tmp_path / "all.json").exists()


def test_merge_lists_few_of_many_missing_partitions(part):
    assert "and 999999990 more" in shardcase("merge", part(1, partition=(1, 999_999_999))).stderr


def diff(tmp_path, old, new, *options):
    write_report(tmp_path / "old.json", old, mindspore="2.7.0")
    write_report(tmp_path / "new.json", new)
    return shardcase("diff", "old.json", "new.json", *options)


def test_diff_shows_outcomes_and_plans(tmp_path):
    gather = Collective("AllGather", (0, 4), 512, "backward", "w")
    other = Plan(0, {"down": ((4, 1), (1, 1))}, {"w": (32, 32), "v": None}, (gather,), 512, 1024)
    old = [entry("a"), entry("b", plans=(PLAN, replace(PLAN, rank=1))), entry("c"), entry("e")]
    new = [
        entry("a", "failed", problems=(Problem("refused"),)),
        entry("b", plans=(other, replace(other, rank=1))),
        entry("d"),
        entry("e"),
    ]
    result = diff(tmp_path, old, new)
    assert result.exit_code == 1
    assert result.output.splitlines() == [
        "--- old.json (MindSpore 2.7.0)",
        "+++ new.json (MindSpore 2.10.0)",
        "a  passed -> failed",
        "  refused",
        "b  passed, with another plan",
        "  ranks 0-1: strategy of `down` [[1, 4], [4, 1]] -> [[4, 1], [1, 1]]",
        "  ranks 0-1: slice of `w` [8, 32] -> [32, 32]",
        "  ranks 0-1: - AllReduce at `down`, forward, ranks 0-3, 3,072 bytes",
        "  ranks 0-1: + AllGather at `w`, backward, ranks 0,4, 512 bytes",
        "  ranks 0-1: bytes sent 3,072 -> 512",
        "d  added, passed",
        "c  removed, was passed",
        "",
        "1 outcome changed, 1 plan changed, 1 case added, 1 case removed, 1 case the same",
    ]
    assert diff(tmp_path, old, new, "--exit-zero").exit_code == 0
    assert diff(tmp_path, old[1:2], new[1:2], "--outcomes").exit_code == 0


def test_diff_passes_over_times_cache_marks_and_order(tmp_path):
    two = (SUM, replace(SUM, layer="up"))
    old = [entry("a", plans=(replace(PLAN, collectives=two),), seconds=1), entry("b")]
    new = [entry("b", cached=True), entry("a", plans=(replace(PLAN, collectives=two[::-1]),))]
    result = diff(tmp_path, old, new)
    assert (result.exit_code, result.output.splitlines()[-1]) == (0, "no differences in 2 cases")


def test_diff_folds_repeated_blocks(tmp_path):
    old, new = (
        [entry(plans=(Plan(0, slices={f"blocks.{n}.w": (size,) for n in range(80)}),))]
        for size in (8, 4)
    )
    assert "slice of `blocks.{0-79}.w` [8] -> [4]\n" in diff(tmp_path, old, new).output


def test_neither_command_lets_a_case_forge_a_workflow_command(tmp_path):
    old = [entry(hostile_entry().id), entry("::error::id")]
    output = diff(tmp_path, old, [hostile_entry()]).output
    output += shardcase("merge", "new.json").output
    output += shardcase("merge", "new.json", "new.json").output
    output += shardcase("merge", "x\n::error::name").output
    assert workflow_commands(output) == []
    assert output.replace("\n", "").isprintable()
