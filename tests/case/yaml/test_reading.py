"""Files as people really save them."""

import codecs
import json

import pytest
import yaml

from case.texts import NET, one, problems, said, valid
from shardcase.case.yaml import syntax

CLEAN = """\
description: 按列切分
inputs:
  输入: {shape: [16, 32], dtype: float32}
layers:
  层:
    op: Dropout
    args: [输入, null]
    attrs: {keep_prob: 0.00001, inplace: true}
    strategy: [[2, 4], [4]]
"""


@pytest.fixture(params=["libyaml", "python"], autouse=True)
def parser(request, monkeypatch):
    if request.param == "python":
        monkeypatch.setattr(syntax, "_Parser", yaml.BaseLoader)


SAVED = {
    "UTF-8 with a mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16, big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-le"),
    "UTF-32": CLEAN.encode("utf-32"),
    "GBK": CLEAN.encode("gbk"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "comments": "# 注释\n" + CLEAN.replace("\n", "  # 注释 🙂\n"),
    "document markers": f"%YAML 1.2\n---\n{CLEAN}...\n---\n",
    "an exponent": CLEAN.replace("0.00001", "1e-5"),
    "Python's words": CLEAN.replace("null", "None").replace("true", "True"),
    "MindSpore's type name": CLEAN.replace("float32", "Float32"),
    "a type as in code": CLEAN.replace("float32", "ms.float32"),
    "a Python tuple": CLEAN.replace("[[2, 4], [4]]", "((2, 4), (4,))"),
    "a quoted Python tuple": CLEAN.replace("[[2, 4], [4]]", '"((2, 4), (4,))"'),
    "tuples in a block list": CLEAN.replace("[[2, 4], [4]]", "\n    - (2, 4)\n    - (4,)"),
    "anchors": "vars: {a: &op {op: Dropout, args: []}}\n" + CLEAN.replace("op: Dropout", "<<: *op"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_it_reads_like_the_clean_file(text):
    assert one(text) == one(CLEAN)


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("on", "on"),
        ("no", "no"),
        ("010", 10),
        ("0x10", 16),
        ("1e3", 1000.0),
        ("-.inf", float("-inf")),
        ("1:30", "1:30"),
        ("2024-01-02", "2024-01-02"),
        ("'1'", "1"),
        ("!!str 1", "1"),
        ("'None'", "None"),
    ],
)
def test_scalars_are_those_of_yaml_1_2(written, value):
    case = one(f"layers:\n  y:\n    op: A\n    attrs:\n      a: {written}\n")
    assert repr(case.program.main.layers["y"].attrs["a"]) == repr(value)


def test_text_stays_text_where_the_format_wants_text():
    case = one(
        NET + "description: 2.10\nxfail: {reason: 1, mindspore: 2.10}\nexpect:\n error: (2, 4)"
    )
    assert (case.description, case.xfail.mindspore) == ("2.10", "==2.10.*")
    assert case.expect.errors[0].pattern == "(2, 4)"


def test_a_name_that_is_also_a_key_of_the_format_is_only_a_name():
    case = one(
        "vars: {error: 2, n: $error}\ninputs:\n  text: ($n, 3)\nlayers: {if: {expr: text * 2}}"
    )
    assert case.program.inputs["text"].shape == (2, 3)


def test_in_an_attribute_only_text_is_a_key_of_the_format():
    case = one("layers: {y: {op: A, attrs: {text: 1, a: {text: 2}, b: {skip: 3, if: 4}}}}")
    assert case.program.main.layers["y"].attrs == {"text": 1, "a": "2", "b": {"skip": 3, "if": 4}}


def test_own_keys_win_over_merged_ones_and_earlier_merges_over_later():
    case = one(
        "vars: {a: &a {op: A, stage: 1}, b: &b {op: B, stage: 2, repeat: 2}}\n"
        "layers: {y: {stage: 0, <<: [*a, *b]}}"
    )
    layer = case.program.main.layers["y"]
    assert (layer.target, layer.stage, layer.repeat) == ("A", 0, 2)


def test_columns_count_characters():
    (problem,) = problems(CLEAN.replace("null", "缺").replace("\n", "\r\n").encode("utf-16"))
    assert (problem.place.line, problem.place.column) == (7, 16)
    assert problem.place.text == "    args: [输入, 缺]"


def test_bytes_that_are_no_text_are_placed():
    (problem,) = problems(b"a: 1\nb: \xff\xff\n")
    assert (problem.place.line, problem.place.column) == (2, 4)
    assert "save it as UTF-8" in said(problem)


@pytest.mark.parametrize(
    "name", ["😀", "a\u2028b\x85\x7f", "n" * 2000], ids=["emoji", "breaks", "long"]
)
@pytest.mark.parametrize("options", [{}, {"indent": "\t", "ensure_ascii": False}])
def test_json_reads_as_python_wrote_it(name, options):
    layer = {"op": "A", "attrs": {"low": float("-inf"), "step": 1e-05}}
    case = one(json.dumps({"description": f"{name}.", "layers": {name: layer}}, **options).encode())
    assert case.description == f"{name}."
    assert case.program.main.layers[name].attrs == layer["attrs"]


def test_a_mistake_after_a_surrogate_pair_is_placed():
    text = "# generated\n" + json.dumps({"description": "😀", "layers": {"y": {"op": 1}}})
    (problem,) = problems(text)
    assert problem.place.text[problem.place.column - 1 :] == "1}}}"


@pytest.mark.parametrize(
    ("name", "encoding", "is_doubtful"),
    [
        ("模式", "gbk", True),
        ("一", "gbk", True),
        ("mlp模式", "gbk", False),
        ("λ", "utf-8", True),
        ("café", "utf-8", False),
        ("мода", "utf-8", False),
        ("模式", "utf-8", False),
        ("λ", "utf-8-sig", False),
    ],
)
def test_bytes_that_are_both_gbk_and_utf8(name, encoding, is_doubtful):
    case = one(f"{NET}cases:\n  {name}: {{}}\n".encode(encoding))
    assert case.id == f"case.yaml::{name}"
    assert ["ambiguous" in warning.message for warning in case.warnings] == [True] * is_doubtful


def test_latin_1_is_not_taken_for_gbk():
    (problem,) = problems(f"{NET}description: Größe".encode("latin-1"))
    assert "save it as UTF-8" in problem.fix


def test_a_number_finds_its_key_in_a_map():
    case = one(
        "vars: {pp: 2, table: {1: 16, 2: 32, 0.5: 4}}\n"
        'inputs: {x: ["$table[0.5]", "$table[$pp]"]}\nlayers: {y: {op: ReLU, args: [x]}}\n'
        "skip: {reason: r, if: $pp not in $table}"
    )
    assert (case.program.inputs["x"].shape, case.skip) == ((4, 32), None)


def test_documents_are_numbered():
    ids = [case.id for case in valid(f"{NET}---\n{NET}cases: {{a: }}\n---\n{NET}cases: {{a: }}\n")]
    assert ids == ["case.yaml::1", "case.yaml::a", "case.yaml::3.a"]
