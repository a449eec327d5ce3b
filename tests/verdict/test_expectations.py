"""Each kind of expectation holds where it should and can fail, on the real compiler."""

import pytest

MLP = """\
parallel: {parallel_mode: semi_auto_parallel, device_num: 8}
inputs: {x: [16, 32]}
params: {w1: [32, 128], w2: [128, 32]}
layers:
  up: {op: MatMul, args: [x, w1], strategy: [[1, 1], [1, 8]]}
  down: {op: MatMul, args: [up, w2], strategy: [[1, 8], [8, 1]]}
"""
UNEVEN = MLP.replace("w1: [32, 128], w2: [128, 32]", "w1: [32, 12], w2: [12, 32]")


def test_all_that_holds_passes(judge):
    result = judge(
        MLP + "expect:\n"
        "  strategies: {up: [[1, 1], [1, 8]], down: [[1, 8], [8, 1]]}\n"
        "  slices: {w1: [32, 16], w2: [16, 32]}\n"
        "  collectives: {AllReduce: 1, AllGather: 0}\n"
        "  max_comm_bytes: 3584\n"  # 2 * 7/8 of [16, 32] float32
        "  max_param_bytes: 4096\n"
    )
    assert (result.outcome, result.problems, result.warnings) == ("passed", (), ())


def test_every_miss_is_reported_at_its_line(judge):
    result = judge(
        MLP + "expect:\n"
        "  strategies: {up: [[8, 1], [1, 1]]}\n"
        "  slices: {w1: [32, 128], w2: null}\n"
        "  collectives: {}\n"
        "  max_comm_bytes: 3583\n"
        "  max_param_bytes: 4095\n"
    )
    assert result.outcome == "failed"
    assert sorted((problem.place.line, problem.message) for problem in result.problems) == [
        (8, "`up` got the strategy [[1, 1], [1, 8]], expected [[8, 1], [1, 1]]"),
        (9, "`w1` is held as [32, 16], expected [32, 128]"),
        (9, "`w2` is held as [16, 32], expected it to be held elsewhere"),
        (10, "the collectives are {AllReduce: 1}, expected {}"),
        (11, "one step sends 3,584 bytes, over the budget of 3,583"),
        (12, "the parameters take 4,096 bytes, over the budget of 4,095"),
    ]


def test_each_key_of_a_collective_entry_counts(judge):
    entries = [
        "{op: AllReduce, layer: down, direction: forward, ranks: [0, 1, 2, 3, 4, 5, 6, 7]}",
        "{op: AllGather}",
        "{layer: up}",
        "{ranks: [0, 1]}",
        "{op: AllReduce, count: 2}",
    ]
    result = judge(MLP + "expect:\n  collectives:\n" + "".join(f"    - {e}\n" for e in entries))
    assert [problem.place.line for problem in result.problems] == [10, 11, 12, 13]


def test_a_wildcard_holds_for_every_match(judge):
    result = judge(MLP + "expect: {slices: {w*: [32, 16]}}")
    assert [problem.message for problem in result.problems] == [
        "`w2` is held as [16, 32], expected [32, 16]"
    ]


def test_a_rank_is_held_to_its_own_expectations(judge):
    entry = "{collectives: [{op: AllReduce, ranks: [0, 1, 2, 3]}]}"
    text = MLP.replace("[[1, 8], [8, 1]]", "[[2, 4], [4, 1]]").replace(
        "[[1, 1], [1, 8]]", "[[2, 1], [1, 4]]"
    )
    result = judge(text + f"expect: {{ranks: {{0: {entry}, 4: {entry}}}}}")
    (problem,) = result.problems
    assert problem.message.startswith("on rank 4, 0 collectives match")
    assert "ranks 4, 5, 6 and 7" in problem.details[0]


def test_a_name_that_only_the_compiler_can_check_is_never_passed(judge):
    result = judge("""
        parallel: {parallel_mode: semi_auto_parallel, device_num: 8}
        inputs: {x: [16, 32]}
        layers:
          dense: {nn: Dense, args: [x], attrs: {in_channels: 32, out_channels: 8}}
        expect:
          slices: {dense.wieght: [8, 32]}
          strategies: {dense.matmull: [[8, 1], [1, 1]]}
          collectives: [{layer: dense.nothing, count: 0}]
    """)
    assert result.outcome == "invalid"
    assert [problem.fix for problem in result.problems[:2]] == [
        "did you mean `dense.weight`?",
        "did you mean `dense.matmul`?",
    ]
    assert len(result.problems) == 3


def test_bytes_that_a_dynamic_shape_hides_are_unverified(judge):
    result = judge(MLP.replace("x: [16", "x: [{divisor: 8}") + "expect: {max_comm_bytes: 1000000}")
    assert result.outcome == "unverified"


@pytest.mark.parametrize(
    ("text", "pattern", "outcome"),
    [
        (UNEVEN, "cannot be divisible", "passed"),  # only the log says so
        (UNEVEN, "operator MatMul init failed", "passed"),
        (UNEVEN, "power of 2", "failed"),
        (UNEVEN, "construct|shardcase", "failed"),  # our generated code is no part of the refusal
        (MLP, ".", "failed"),
        (MLP.replace("op: MatMul", "op: MatMull"), ".", "invalid"),
        (MLP.replace("args: [x, w1]", "args: [x, w1], attrs: {transpose: true}"), ".", "invalid"),
        (MLP + "step: train\noptimizer: {name: Adamm}\n", ".", "invalid"),
    ],
    ids=["log", "exception", "other", "ours", "accepted", "operator", "attribute", "optimizer"],
)
def test_error_takes_a_matching_refusal(judge, text, pattern, outcome):
    assert judge(f"{text}expect: {{error: '{pattern}'}}").outcome == outcome


def test_a_pattern_that_backtracks_without_end_is_a_mistake(judge):
    result = judge(UNEVEN + r"expect: {error: '(.|..|...)+\1\1\1\1\1\d\D\d\d\d\d\d\d\d\d\d\d'}")
    assert result.outcome == "invalid"
    assert "timed out" in result.problems[0].message


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        (UNEVEN + "xfail: known\nexpect: {error: other}", "xfailed"),
        (MLP + "xfail: known", "xpassed"),
        (MLP + "xfail: {reason: old, mindspore: '<2.7'}", "passed"),
        (MLP.replace("MatMul", "MatMull") + "xfail: known", "invalid"),
        (UNEVEN + "skip: not today", "skipped"),
        (MLP + "skip: {reason: new, mindspore: '>=2.7'}", "skipped"),
    ],
    ids=["xfailed", "xpassed", "other version", "invalid", "skip", "this version"],
)
def test_marks(judge, text, outcome):
    assert judge(text).outcome == outcome


def test_calls_report_each_wrong_result(judge):
    result = judge("""
        mode: pynative
        inputs: {x: {shape: [2], init: [1, 2]}}
        cells:
          product: {inputs: [a, b], layers: {out: {expr: a * b * b}}}
        calls:
          - {cell: product, args: [x, x], expect: [[1, 8]]}
          - {cell: product, args: [x, x], grad: inputs, expect: [[1, 4], [2, 8]]}
          - {cell: product, args: [x, x], grad: inputs, sens: 2, expect: [[2, 8], 4]}
          - {cell: product, args: [x, x], expect: [[1, 8, 27]]}
          - {cell: product, args: [x, x], grad: inputs, expect: [[1, 4]]}
    """)
    assert [problem.message for problem in result.problems] == [
        "result 1 of call 2 to `product` is 16 at [1], expected 4 (1 of 2 elements differ)",
        "result 0 of call 3 to `product` has shape [2], expected [3]",
        "call 4 to `product` gives 2 results, expected 1",
    ]


def test_what_the_compiler_silently_ignores_is_a_warning(judge):
    searched = judge(MLP.replace("semi_auto_parallel", "auto_parallel"))
    assert searched.outcome == "passed"
    assert "of `up` was not applied: the compiler chose" in searched.warnings[0].message

    ignored = judge(MLP.replace("semi_auto_parallel", "data_parallel"))
    assert "data_parallel ignores strategies" in ignored.warnings[0].message

    text = MLP.replace("num: 8", "num: 16, enable_parallel_optimizer: true") + "step: train"
    (idle,) = judge(text).warnings
    assert "parallel_optimizer_threshold: 0" in idle.fix

    assert not judge(MLP + "speed_up: {enable_begin_end_inline_opt: true}").warnings


def test_strict_fails_on_a_warning(session):
    from shardcase.case import load_text
    from shardcase.verdict.judging import Rules, judge

    (case,) = load_text(MLP.replace("semi_auto_parallel", "data_parallel"))
    result = judge(case, session.ask, Rules(session.mindspore, strict=True))
    assert result.outcome == "failed"
    assert "was not applied" in result.problems[0].message
