"""A full-width character, a smart quote, lost indentation or a `no` is named as the cause."""

import pytest

from case.texts import BLOCK, LAYERS, NET, PARALLEL, TENSORS, one, problems, said, valid
from shardcase.case import BadKeyword, load_text, select

HEAD = PARALLEL + TENSORS
COMMA, COLON, QUOTES = "full-width `，`", "full-width `：`", "smart quotes"


def layer(text):
    return f"{HEAD}layers:\n  y: {text}\n"


CAUSES = [
    (NET + "tags: [smoke，fast]", COMMA),
    (NET + "tags: 冒烟、快速", "full-width `、`"),
    (NET + "tags: [“smoke”]", QUOTES),
    (NET + "step: ‘train’", QUOTES),
    (NET + "“step”: train", QUOTES),
    (NET + "step: train\noptimizer: “Adam”", QUOTES),
    (NET + "mesh: {dp：2}", COLON),
    (NET + "timeout: １０", "full-width `１０` with `10`"),
    (NET + "skip: {reason: 慢, mindspore: ＞=2.9}", "full-width `＞`"),
    (NET + "xfail: {reason: 慢，mindspore：2.9}", COLON),
    (NET + "expect: {error: (a）}", "full-width `）`"),
    (NET + "matrix: {n: [1，2]}\ntimeout: $n", COMMA),
    (NET + "matrix: {n: [a], where: $n == “a”}", QUOTES),
    (NET + "expect:\n\u3000slices: {w: [1]}", "full-width space"),
    (NET.replace("16, 32", "16，32"), COMMA),
    (NET.replace("{x:", "{“x”:"), QUOTES),
    (layer("{op: ＲｅＬＵ, args: [x]}"), "full-width `ＲｅＬＵ`"),
    (layer("{op: MatMul, args: [x，w]}"), COMMA),
    (layer("{op: A, strategy: [[1]，[1]]}"), COMMA),
    (layer("{op: A, attrs: {perm: [0，1]}}"), COMMA),
    (layer("{op: A, prim_attrs: {a：1}}"), COLON),
    (layer("{expr: x × 2}"), "`×` with `*`"),
    ("inputs: {甲: [1], 乙: [1]}\nlayers: {y: {op: Add, args: [甲，乙]}}", COMMA),
    (NET + "expect:\nslices: {w: [1]}", "indent `slices` under `expect`"),
    (NET + "expect:\n  slices:\n  w: [1]", "indent `w` under `slices`"),
    (NET + "expect:\n  numerics: true\n  timeout: 5", "`timeout` belongs at the top level"),
    (NET + "skip: false，", "full-width `，`"),
    (NET + "xfail: false＃ fixed", "full-width `＃`"),
    (NET + "skip: false,", "write `skip: false`"),
    (PARALLEL + TENSORS + "layers:\ny:\nop: ReLU\nargs: [x]", "indent `args` under `y`"),
    (NET + "skip:\n  reason: r\nmindspore: '2.9'", "indent `mindspore` under `skip`"),
    (NET + "matrix:\n  n: [1]\nwhere: [$n > 0]", "indent `where` under `matrix`"),
    (NET + "cases:\n  a:\n  step: grad", "indent `step` under `a`"),
    (NET + "cases:\nwide: {step: grad}", "indent `wide` under `cases`"),
    (HEAD + "layers:\n  y:\n  op: ReLU", "indent `op` under `y`"),
    (HEAD + "layers:\n  y:\n    op: A\n    z: {op: B}", "`z` belongs directly under `layers`"),
    (HEAD + "vars:\n  n: 1\n  " + LAYERS, "`layers` stands under `vars`"),
    (HEAD + "layers:\n  y: {op: A}\n   z: {op: A}", "does not line up"),
    ('// a note\n{\n  "layers": {}\n}', "start it with `#`"),
    (NET + "timeout: '1.5'", "without quotes"),
    (layer("{op: ReLU.}"), "write `ReLU`"),
    (NET + "expect: {error: no}", "not true or false"),
    (NET + "vars: {f: no}\nskip: {reason: r, if: not $f}", "write `true` or `false`"),
    (NET + "vars: {f: false}\nskip: {reason: r, if: $f != no}", "write `true` or `false`"),
    (NET + "skip: {reason: r, if: off}", "write `true` or `false`"),
    (NET + "vars: {n: 1}\nskip: $n > 4", "if: $n > 4"),
]


@pytest.mark.parametrize(("text", "cause"), CAUSES, ids=range(len(CAUSES)))
def test_the_cause_is_named(text, cause):
    found = [said(p) for case in load_text(text) for p in getattr(case, "problems", ())]
    assert any(cause in words for words in found), found


@pytest.mark.parametrize("key", ["skip", "xfail"])
@pytest.mark.parametrize(
    "word", ["no", "Off", "n", "yes", '"false"', "“false”", "0", "'null'", "否"]
)
def test_a_word_for_on_or_off_is_not_a_reason(key, word):
    (problem,) = problems(f"{NET}{key}: {word}")
    assert "true or false" in problem.message


@pytest.mark.parametrize("word", ["false", "False", "null", "~", ""])
def test_false_and_null_do_not_skip(word):
    assert one(f"{NET}skip: {word}").skip is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (layer("{op: A, attrs: {transpose_b: no}}"), "write `true` or `false`"),
        (NET + "speed_up: {a: 'false'}", "without quotes"),
        (NET + "expect: {error: “divisible”}", QUOTES),
        (NET + "vars:\n  n: 1\n  expect: {numerics: true}", "indent it less"),
        (layer("{op: A, attrs: {strategy: [[1]]}}"), "indent it less"),
    ],
)
def test_what_may_be_meant_as_written_is_a_warning(text, cause):
    (warning,) = one(text).warnings
    assert cause in said(warning)


CHINESE = """\
description: |
  \u3000\u3000列切分：“宽”，（一）。
tags: [冒烟（快）]
skip: 太慢，以后再说：“也许”
inputs: {输入（一）: [1]}
layers:
  层，甲: {op: A, args: [输入（一）], attrs: {note: 你好，世界, mode: {text: no}}}
cases: {“宽”，一: {}}
"""


def test_real_chinese_text_is_fine():
    case = one(CHINESE)
    assert (case.id, case.tags, case.warnings) == ("case.yaml::“宽”，一", ("冒烟（快）",), ())


@pytest.mark.parametrize(
    ("old", "new"),
    [("[输入（一）]", "[输入（二）]"), ("op: A, ", ""), ("{op: A,", "{op: [A,"), ("{}}", "7}")],
)
def test_real_chinese_text_is_not_blamed_for_another_mistake(old, new):
    assert not any("replace the" in p.fix for p in problems(CHINESE.replace(old, new)))


def test_a_name_that_is_also_a_key_is_not_blamed_on_indentation():
    (problem,) = problems(HEAD + BLOCK + "layers:\n  y: {op: A}\n  mesh: {op: A, args: [z]}")
    assert "indent" not in problem.fix


@pytest.mark.parametrize(
    "options", [{"keyword": "（a or b）"}, {"keyword": "“a”"}, {"tags": ["smoke，fast"]}]
)
def test_a_mistyped_selection_is_refused(options):
    with pytest.raises(BadKeyword, match="replace the"):
        select(valid(NET), **options)


def test_a_keyword_may_hold_the_punctuation_of_a_name():
    assert len(list(select(valid(CHINESE), "冒烟（快）"))) == 1


def test_the_tag_that_was_meant_selects_the_mistake():
    (case,) = select(load_text(NET + "tags: [smoke，fast]"), tags=["smoke"])
    assert COMMA in said(case.problems[0])
