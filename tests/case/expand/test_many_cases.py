"""`vars`, `matrix`, `cases` and `include`; and finding cases by path, id, keyword and tag."""

import os
from pathlib import Path

import pytest

from case.texts import BLOCK, NET, TENSORS, one, said, valid
from shardcase.case import BadKeyword, CaseNotFound, dump, included_files, load, load_text, select

FAMILY = f"""\
{NET}tags: [small]
expect: {{collectives: {{}}}}
matrix: {{dp: [1, 2, 4], mp: [2, 4], where: [$dp * $mp == 8]}}
cases:
  column:
    layers: {{y: {{strategy: [[$dp, 1], [1, $mp]]}}}}
  plain:
    matrix: null
    tags: [slow]
    parallel: {{device_num: 4}}
    expect: {{slices: {{w: [32, 64]}}}}
"""
IDS = ["f.yaml::column[dp=2,mp=4]", "f.yaml::column[dp=4,mp=2]", "f.yaml::plain"]


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")

    return write


def ids(cases):
    return [case.id for case in cases]


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("$n", 6),
        ("$shape", (6, 12)),
        ("$shape[1] - $n-1", 5),
        ("($n + 2) * 2 // 3 % 3", 2),
        ("$n / 2", 3),
        ("$n / 4.0", 1.5),
        ("-$隐藏", -2),
        ("${word}_$n", "on_6"),
        ("$word/$word", "on/on"),
        ("costs $$n or 5$", "costs $n or 5$"),
        ("$n ** 2", "6 ** 2"),
    ],
)
def test_vars(written, value):
    case = one(
        "vars: {shape: [$n, 2*$n], n: 6, word: on, 隐藏: 2}\n"
        f"layers: {{y: {{op: A, attrs: {{a: '{written}'}}}}}}"
    )
    assert repr(case.program.main.layers["y"].attrs["a"]) == repr(value)


def test_vars_work_in_keys_but_not_in_description_or_error():
    case = one(NET + "vars: {r: 3}\ndescription: $r\nexpect: {ranks: {$r + 1: {collectives: {}}}}")
    assert (case.description, case.ranks) == ("$r", (0, 4))
    assert case.source.place((*case.expect.plans[0].keys, "collectives")).column == 40
    assert one(NET + "expect: {error: 'a$b'}").expect.errors[0].pattern == "a$b"


def test_cases_merge_maps_remove_nulls_and_replace_expect():
    first, second, plain = valid(FAMILY, file="f.yaml")
    assert ids([first, second, plain]) == IDS
    assert second.program.main.layers["y"].strategy == ((4, 1), (1, 2))
    assert (plain.program.device_num, plain.program.auto_parallel) == (4, True)
    assert (plain.tags, plain.expect.plans[0].collectives) == (("slow",), None)


def test_places_follow_the_merge():
    source = valid(FAMILY)[0].source
    lines = [source.place(("layers", "y", key)).line for key in ("strategy", "args")]
    assert lines == [10, 4]


def test_removing_what_is_not_there_is_a_warning():
    (warning,) = one(NET + "cases: {a: {layers: {y: {arg: null}}}}").warnings
    assert "did you mean `args`?" in said(warning)


def test_a_shared_key_need_not_matter_to_each_case():
    cases = valid(NET + "optimizer: Adam\ncases: {a: {step: train}, b: }")
    assert [case.program.optimizer is None for case in cases] == [False, True]
    assert len(valid(NET + "optimizer: Adam\nstep: $s\nmatrix: {s: [train, grad]}")) == 2
    assert one(dump(cases[1].source.expanded())).program == cases[1].program


def test_matrix_overrides_vars_and_what_depends_on_them():
    cases = valid("vars: {n: 1, m: 2*$n}\nmatrix: {n: [3, 4]}\ninputs: {x: [$m]}\noutputs: [x]")
    assert [case.program.inputs["x"].shape for case in cases] == [(6,), (8,)]


def test_ids_show_values_of_any_type():
    cases = valid(NET + 'matrix: {n: [2], s: [[[$n, 1]], null, true, 0.5, "a\\nb", {k: v}]}')
    labels = ["[[2,1]]", "null", "true", "0.5", "a\\nb", "{k:v}"]
    assert ids(cases) == [f"case.yaml[n=2,s={label}]" for label in labels]


@pytest.mark.parametrize(
    ("condition", "chosen"),
    [
        ("1 < $n <= 3", [2, 3]),
        ("$n in [1, 4] and not $n == 4 or $n % 3 == 0", [1, 3]),
        ("$step == train and $flag and $n > 3", [4]),
        ("$flag == true and $n not in (1, 2)", [3, 4]),
    ],
)
def test_conditions(condition, chosen):
    text = (
        f"{NET}vars: {{step: train, flag: true}}\nmatrix: {{n: [1, 2, 3, 4], where: '{condition}'}}"
    )
    assert ids(valid(text)) == [f"case.yaml[n={n}]" for n in chosen]


def test_when_is_worked_out_only_where_it_holds():
    cases = valid(
        NET + "matrix: {n: [3, 4]}\nexpect: {when: [{if: $n == 4, slices: {w: [64 / $n]}}]}"
    )
    assert [[plan.slices for plan in case.expect.plans] for case in cases] == [[], [{"w": (16,)}]]


def test_a_when_that_no_case_meets_is_a_warning():
    when = "[{if: $s == trian, collectives: {}}, {if: $s == grad, collectives: {}}]"
    for case in valid(f"{NET}matrix: {{s: [train, grad]}}\nexpect: {{when: {when}}}"):
        assert [warning.place.column for warning in case.warnings] == [18]


def test_a_var_that_nothing_needs_may_fail_to_divide():
    assert one(NET + "vars: {n: 3, half: $n / 2}").warnings == ()


def test_include(write):
    write("lib/sizes.yaml", "vars: {n: 32, m: 1}")
    write("lib/blocks.yaml", "include: sizes.yaml\n" + BLOCK.replace("[32, 32]", "[$n, $m]"))
    write(
        "用例/net.yaml",
        f"include: [../lib/blocks.yaml]\nvars: {{m: 2}}\n{TENSORS}"
        "layers: {y: {cell: block, args: [x]}}\n"
        "cases: {a: {cells: {block: {layers: {up: {strategy: [[1]]}}}}}}",
    )
    (case,) = load(["."])
    block = case.program.cells["block"]
    assert (case.id, block.params["w"].tensor.shape) == ("用例/net.yaml::a", (32, 2))
    keys = case.source.layer_keys("y.up")
    assert str(case.source.place((*keys, "op"))) == "lib/blocks.yaml:6:23"
    assert case.source.place((*keys, "strategy")).file == "用例/net.yaml"
    assert one(dump(case.source.expanded())).program == case.program
    assert {path.name for path in included_files(case.file)} == {"blocks.yaml", "sizes.yaml"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("include: [a.yaml]", "a cycle"),
        ("vars: {", "not valid YAML"),
        ("vars: [1]", "must be a map"),
    ],
)
def test_a_mistake_in_an_included_file_is_placed_there(write, text, words):
    write("a.yaml", "include: [b.yaml]\n" + NET)
    write("b.yaml", text)
    (case,) = load(["a.yaml"])
    assert [(p.place.file, words in p.message) for p in case.problems] == [("b.yaml", True)]


def test_folders_are_read_in_order_without_hidden_ones_and_environments(write):
    for name in (
        "b.yml",
        "a/z.yaml",
        "c.YAML",
        ".github/ci.yml",
        "env/x.yaml",
        "env/pyvenv.cfg",
        "d.txt",
    ):
        write(name, NET)
    assert ids(load(["."])) == ["a/z.yaml", "b.yml", "c.YAML"]


def test_linked_folders_are_followed_once(write):
    write("elsewhere/f.yaml", NET)
    Path("cases").mkdir()
    Path("cases/link").symlink_to("../elsewhere")
    Path("elsewhere/loop").symlink_to("../cases")
    assert ids(load(["cases"])) == ["cases/link/f.yaml"]


def test_an_id_does_not_depend_on_how_the_path_is_spelt(write):
    write("a/f.yaml", NET)
    assert ids(load(["./a/", "a/../a/f.yaml", Path("a/f.yaml").absolute()])) == ["a/f.yaml"]


def test_ids_select(write):
    write("f.yaml", FAMILY)
    assert [ids(load([case_id])) for case_id in IDS] == [[case_id] for case_id in IDS]
    assert ids(load(["./f.yaml::column"])) == IDS[:2]


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("ff.yaml", "mean `f.yaml`"),
        ("f.yaml::plan", "mean `f.yaml::plain`"),
        ("x" * 5000, "no file"),
    ],
    ids=["file", "case", "long"],
)
def test_what_is_not_found_is_raised_before_any_case(write, path, words):
    write("f.yaml", FAMILY)
    with pytest.raises(CaseNotFound, match=words):
        load(["f.yaml::column", path])


def test_files_that_cannot_be_read_are_invalid_and_the_rest_goes_on(write):
    os.mkfifo("a.yaml")
    Path("b.yaml").symlink_to("gone.yaml")
    write("c.yaml", NET)
    assert [hasattr(case, "problems") for case in load(["."])] == [True, True, False]


@pytest.mark.parametrize(
    ("keyword", "tags", "chosen"),
    [
        ("COLUMN", [], IDS[:2]),
        ("not (dp=2 or plain)", [], IDS[1:2]),
        (None, ["slow", "other"], IDS[2:]),
        ("mp=4", ["small"], IDS[:1]),
    ],
)
def test_select(keyword, tags, chosen):
    assert ids(select(valid(FAMILY, file="f.yaml"), keyword, tags)) == chosen


def test_a_tag_does_not_hide_a_broken_file():
    assert len(list(select(load_text("tags: [slow"), None, ["slow"]))) == 1
    assert len(list(select(load_text("tags: [slow]"), None, ["slow"]))) == 1
    assert len(list(select(load_text("tags: [fast]"), None, ["slow"]))) == 0


@pytest.mark.parametrize("keyword", ["a and", "(a", "a b", "a)", "(" * 5000], ids=len)
def test_a_bad_keyword_is_refused_at_once(keyword):
    with pytest.raises(BadKeyword):
        select([], keyword)
