"""Files as people really save them."""

import codecs

import pytest
import yaml

from case.texts import NET, one, problems, said, valid
from shardcase.case import syntax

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


def test_documents_are_numbered():
    ids = [case.id for case in valid(f"{NET}---\n{NET}cases: {{a: }}\n---\n{NET}cases: {{a: }}\n")]
    assert ids == ["case.yaml::1", "case.yaml::a", "case.yaml::3.a"]
