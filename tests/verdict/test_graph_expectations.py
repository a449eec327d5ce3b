"""`operators`, `layouts`, `log`, `warnings` and the patterns of `collectives`.

The values follow from the sharding. `up` splits the batch in 2 and its columns in 4, so a rank has
[8, 16] of [16, 64]. `act` wants all columns, so 4 ranks gather them. `down` splits the dimension
that it sums over, so its [8, 8] result is summed over 4 ranks.
"""

import textwrap

import pytest

from shardcase.case import InvalidCase, load_text
from shardcase.program.paths import matches
from shardcase.protocol.plan import Collective, Plan
from shardcase.verdict.expectations import misses
from shardcase.verdict.questions_of_a_case import questions_of

NET = """\
parallel: {parallel_mode: semi_auto_parallel, device_num: 8}
mesh: {dp: 2, mp: 4}
inputs: {x: [16, 32]}
params: {w1: [32, 64], w2: [8, 64]}
layers:
  up: {op: MatMul, args: [x, w1], strategy: [[2, 1], [1, 4]]}
  act: {op: ReLU, args: [up], strategy: [[2, 1]]}
  down: {op: MatMul, attrs: {transpose_b: true}, args: [act, w2], strategy: [[2, 4], [1, 4]]}
step: grad
"""


def expecting(expect, net=NET):
    return f"{net}expect:\n{textwrap.indent(textwrap.dedent(expect), '  ')}\n"


def by_line(result):
    """What the result says about each line of the case that it names."""
    return {
        problem.place.text.strip(): "\n".join((problem.message, problem.fix, *problem.details))
        for problem in result.problems
    }


HOLDING = """\
operators:
  - {op: MatMul, layer: up, direction: forward, shape: [8, 16], dtype: float32}
  - {op: "Mat*", layer: down, direction: backward, count: {min: 1, max: 2}}
  - {op: MatMul, layer: up, direction: forward, attrs: {transpose_b: false}}
  - {op: MatMul, direction: forward, inputs: [{op: StridedSlice, inputs: [x]}, w1]}
  - {op: Split, direction: forward, inputs: [{op: AllGather, inputs: [up]}, 0, 4]}
  - {op: Concat, direction: forward, inputs: [[{op: Split}, {}, {}, {op: Split}], 1]}
  - {op: AllGather, direction: forward, layer: act, before: {op: ReLU}}
  - {op: ReLU, before: {op: MatMul, layer: up, direction: forward}, count: 0}
  - {op: Conv2D, attrs: {pad_mode: same}, count: 0}
  - {op: _MirrorOperator, inputs: [w1], attrs: {dev_num: 2}, graph: sharded}
  - {op: AllReduce, inputs: [{op: MatMul, inputs: [{}, {}, false, true]}], graph: sharded}
collectives:
  - {role: redistribution, direction: forward, op: AllGather, shape: [8, 16], dtype: float32}
  - {op: AllGather, attrs: {rank_size: 4}, count: {min: 1}}
  - {role: parallel_optimizer, count: 0}
layouts:
  w1: [null, mp]
  up: [dp, mp]
  act: [dp, null]
  x: [null, null]
  w2: {mesh: {a: 2, b: 2, c: 2}, layout: [null, [b, c]]}
log:
  - {line: this is never logged, count: 0}
ranks:
  5: {operators: [{op: StridedSlice, inputs: [x, [8, 0], [16, 32]]}]}
when:
  - {if: true, operators: [{op: ReLU}]}
"""


@pytest.mark.parametrize("numerics", ["", "numerics: true"])
def test_what_the_sharding_gives_holds(judge, numerics):
    result = judge(expecting(HOLDING + numerics))
    assert (result.outcome, by_line(result)) == ("passed", {})


MISSES = {
    "- {op: MatMul, layer: up, direction: forward, shape: [16, 64]}": (
        "1 x MatMul, forward, in `up`, float32 [8, 16]: differs in `shape`"
    ),
    "- {op: ReLU, dtype: float16}": "differs in `dtype`",
    "- {op: ReLU, count: {min: 2}}": "1 operator matches {op: ReLU}, expected at least 2",
    "- {op: MatMul, count: {max: 1}}": "expected at most 1",
    "- {op: BatchMatMul, layer: up, direction: forward}": "MatMul, forward, in `up`, float32",
    "- {op: MatMul, layer: up, direction: forward, attrs: {transpose_b: true}}": "b: false",
    "- {op: ReLU, attrs: {keep_alive: true}}": "no `keep_alive`",
    "- {op: ReLU, inputs: [up]}": "inputs [{op: Concat}]: differs in `inputs`",
    "- {op: Split, direction: forward, inputs: [{}, 0, 2]}": "inputs [{op: AllGather}, 0, 4]",
    "- {op: ReLU, before: {op: AllGather, direction: forward}}": "differs in `before`",
    "- {op: _MirrorOperator, graph: sharded, count: 0}": "2 operators match",
    "- {role: redistribution, count: 0}": "AllGather, forward, redistribution, for `act`",
    "- {op: AllGather, direction: forward, shape: [8, 64]}": "float32 [8, 16]",
    "- {op: AllGather, direction: forward, attrs: {rank_size: 8}}": "rank_size: 4",
    "w1: [mp, null]": "`w1` has the layout [null, mp], expected [mp, null]",
    "up: {mesh: {mp: 4, dp: 2}, layout: [dp, mp]}": "{mesh: {a: 2, b: 4}, layout: [a, b]}",
    "- never logged": "0 log lines match `never logged`, expected at least 1",
}


def test_each_key_can_fail_and_shows_what_is_there(judge):
    lines = list(MISSES)
    parts = {"operators": lines[:11], "collectives": lines[11:14], "layouts": lines[14:16]}
    text = "".join(f"{key}:\n" + "".join(f"  {x}\n" for x in own) for key, own in parts.items())
    result = judge(expecting(f"{text}log:\n  {lines[16]}"))
    said = by_line(result)
    assert (result.outcome, set(said)) == ("failed", set(MISSES))
    for line, words in MISSES.items():
        assert words in said[line]


MISSPELT = {
    "- {op: Matmul, count: 0}": "did you mean `MatMul`?",
    "- {op: Conv2d, count: 0}": "did you mean `Conv2D`?",
    "- {op: MatMul, attrs: {transpose_c: true}, count: 0}": "attribute called `transpose_c`",
    "- {op: Conv2D, attrs: {pad_mod: same}, count: 0}": "did you mean `pad_mode`?",
    "- {op: ReLU, inputs: [{op: Concatt}], count: 0}": "did you mean `Concat`?",
    "- {op: ReLU, before: {op: AllReduse}, count: {max: 3}}": "did you mean `AllReduce`?",
    "- {op: ReLU, inputs: [up], graph: sharded, count: 0}": "no input or parameter is called `up`",
    "- {op: AllGather, attrs: {rank_sise: 2}, count: 0}": "did you mean `rank_size`?",
}


def test_a_misspelt_name_does_not_pass_with_a_count_of_zero(judge):
    *operators, collective = MISSPELT
    result = judge(expecting("\n".join(["operators:", *operators, "collectives:", collective])))
    said = by_line(result)
    assert (result.outcome, set(said)) == ("invalid", set(MISSPELT))
    for line, words in MISSPELT.items():
        assert words in said[line]


@pytest.mark.parametrize(
    ("expect", "words"),
    [
        ("collectives: [{role: redistribute, count: 0}]", "`role` must be"),
        ("collectives: [{dtype: float17, count: 0}]", "unknown dtype"),
        ("operators: [{layer: upp, count: 0}]", "names no layer"),
        ("operators: [{op: ReLU, inputs: [[w3]], count: 0}]", "names no layer"),
        ("operators: [{op: ReLU, inputs: [{opp: Add}]}]", "unknown key `opp`"),
        ("operators: [{op: ReLU, count: {}}]", "checks nothing"),
        ("operators: [{op: ReLU, count: {min: 2, max: 1}}]", "no count fits"),
        ("operators: [{count: 3}]", "matches every node"),
        ("operators: []", "checks nothing"),
        ("operators: [{op: ReLU, attrs: {}}]", "checks nothing"),
        ("operators: [{op: ReLU, shape: [8], graph: sharded}]", "in the sharded graph"),
        ("layouts: {w1: [tp, null]}", "unknown mesh axis"),
        ("layouts: {w1: {mesh: {a: 3}, layout: [a, null]}}", "does not fit"),
        ("log: ['(']", "not a valid regular expression"),
        ("warnings: ['']", "would match any warning"),
        ("{error: divisible, operators: [{op: ReLU}]}", "can't hold beside `error`"),
    ],
)
def test_a_mistake_is_found_without_a_compile(expect, words):
    (case,) = load_text(expecting(expect))
    assert isinstance(case, InvalidCase)
    assert [words in problem.message for problem in case.problems] == [True]


def test_other_cases_ask_nothing_of_the_graph():
    (case,) = load_text(expecting("collectives: [{role: redistribution, shape: [8], count: 0}]"))
    assert questions_of(case) is None


@pytest.mark.parametrize(
    "expect",
    [
        "operators: [{op: ReLU, count: 0}]",
        "log: [{line: anything, count: 0}]",
        "collectives: [{role: redistribution, count: 0}]",
        "collectives: [{op: AllGather, attrs: {rank_size: 3}, count: 0}]",
    ],
)
def test_what_needs_a_graph_is_unverified_on_eager_ranks(expect):
    (case,) = load_text(expecting(expect))
    called = Collective("AllGather", (0, 1), 8, "forward", None, "written")
    plan = Plan(0, collectives=(called,), eager=True)
    assert [outcome for outcome, _ in misses(case, [plan])] == ["unverified"]


def test_a_report_holds_the_plan_without_the_answers(project):
    project.write("case.yaml", expecting("operators: [{op: ReLU}]"))
    (entry,) = project.run("case.yaml", "-j", "1").cases.values()
    assert entry["outcome"] == "passed"
    assert "answers" not in entry["plans"][0]


def test_the_log_is_searched_at_the_level_that_is_asked_for(judge):
    result = judge("""
        parallel: {parallel_mode: semi_auto_parallel, device_num: 8}
        inputs: {x: [16, 32]}
        layers:
          index: {op: ArgMaxWithValue, attrs: {axis: 1}, args: [x], strategy: [[2, 4]]}
        expect:
          warnings: [may be wrong]
          log:
            - output index may be not compatible
            - {line: "ArgMaxWithValueInfo.*[Ii]nit success", level: info}
            - {line: "ArgMaxWithValueInfo.*[Ii]nit success", count: 0}
    """)
    assert (result.outcome, by_line(result), result.warnings) == ("passed", {}, ())


def test_an_expected_warning_is_hidden_and_an_absent_one_fails(judge):
    net = NET.replace("semi_auto_parallel", "stand_alone")
    result = judge(expecting("warnings: ['of `up` was not applied', had no effect]", net))
    assert result.outcome == "failed"
    assert [problem.message for problem in result.problems] == [
        "there is no warning that says: had no effect"
    ]
    assert ["`up`" in warning.message for warning in result.warnings] == [False, False]


def test_each_copy_of_a_lazy_cell_counts_and_goes_by_the_names_that_explain_prints(judge):
    result = judge("""
        parallel: {parallel_mode: semi_auto_parallel, device_num: 8}
        step: train
        cells:
          block:
            lazy_inline: true
            inputs: [h]
            layers:
              dense:
                nn: Dense
                attrs: {in_channels: 32, out_channels: 32}
                args: [h]
                strategy: {matmul: [[2, 4], [1, 4]]}
              score: {expr: dense * dense + dense}
        inputs: {x: [16, 32]}
        layers:
          half: {op: Cast, args: [x, {dtype: float16}]}
          full: {op: ReLU, args: [half]}
          back: {op: Cast, args: [full, {dtype: float32}]}
          blocks: {cell: block, repeat: 4, args: [back]}
          loss: {op: ReduceSum, args: [blocks]}
        expect:
          operators:
            - {op: MatMul, direction: forward, count: 4}
            - {op: MatMul, direction: forward, layer: "blocks.{1-3}.dense.matmul", count: 3}
            - {op: MatMul, direction: backward, layer: blocks.2.dense.matmul, count: 2}
            - {op: Mul, direction: forward, layer: blocks.0.score.Mul}
            - {op: Mul, direction: forward, layer: blocks.0.score.Add, count: 0}
            - {op: MatMul, direction: forward, inputs: [{}, blocks.2.dense.weight]}
            - {op: MatMul, before: {op: MatMul, layer: blocks.2, direction: forward}, count: 2}
            - {op: Cast, attrs: {dtype: float16}}
          collectives:
            - {role: partial_result, direction: forward, layer: "blocks.{0,2}", count: 2}
          strategies: {"blocks.{0-3}.dense.matmul": [[2, 4], [1, 4]]}
    """)
    assert (result.outcome, by_line(result)) == ("passed", {})


LOOP = """\
import mindspore as ms
from mindspore import nn, ops

class Loop(nn.Cell):
    def construct(self, x):
        y = ops.tanh(x)
        while y.sum() < 100:
            y = ops.exp(y)
        return ops.sigmoid(y)
"""


def test_a_count_in_a_loop_is_unverified(session, tmp_path):
    (tmp_path / "loop.py").write_text(LOOP)
    text = """\
inputs: {x: [4, 4]}
layers:
  m: {import: "loop:Loop", args: [x]}
expect:
  operators:
    - {op: Tanh}
    - {op: Exp}
    - {op: Sigmoid, inputs: [{op: Tanh}]}
    - {op: Exp, before: {op: Sigmoid}, count: 0}
"""
    (case,) = load_text(text, str(tmp_path / "case.yaml"), allow_import=True)
    result = session.judge(case)
    assert result.outcome == "unverified"
    assert list(by_line(result)) == [line.strip() for line in text.splitlines()[-3:]]


@pytest.mark.parametrize(
    ("copies", "numbers"),
    [
        ("{0-2}", [0, 1, 2]),
        ("{1,10-11}", [1, 10, 11]),
        ("{0,3,..,9}", [0, 3, 6, 9]),
        ("{0,..}", []),
    ],
)
def test_copies_in_braces(copies, numbers):
    assert [n for n in range(20) if matches(f"b.{copies}.w", f"b.{n}.w")] == numbers


def test_an_attribute_matches_as_it_was_given_to_the_constructor(judge):
    result = judge("""
        parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
        inputs: {x: [16, 32], w: [32, 8]}
        layers:
          y: {op: MatMul, args: [x, w], strategy: [[1, 4], [4, 1]]}
          s: {op: Softmax, args: [y], attrs: {axis: -1}, strategy: [[1, 1]]}
        expect:
          operators:
            - {op: Softmax, attrs: {axis: -1}}
            - {op: Softmax, attrs: {axis: 0}, count: 0}
          collectives: [{op: AllReduce, attrs: {op: SUM}}]
    """)
    assert result.outcome == "passed", result.problems
