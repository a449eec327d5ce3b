"""The pure parts: comparing two compiles, writing expressions, and sharing a file."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardcase.case import dump, load_text
from shardcase.convert.importer.equivalence import difference, error_pattern, with_paths
from shardcase.convert.importer.grouping import file_data
from shardcase.convert.importer.spelling import case_data
from shardcase.program.model import Cell, Layer, Operation, Program, Ref, Tensor
from shardcase.protocol.answers import Refusal
from shardcase.protocol.tracing import Fingerprint

COMPILED = Fingerprint({"ReLU(f[2]) -> f[2]": 2}, {"ReLU [[8]]": 1}, {"w": "([8], [0], [2])"})


def refusal(reason, number=0):
    header = "[ERROR] PARALLEL(1,2,python):2026-01-02-03:04:05.678.901 [info.cc:12] Check]"
    log = (f"{header} ReLUInfo{number}{number}: {reason}",)
    return Refusal("RuntimeError: Failure:operator ReLU init failed", log)


@pytest.mark.parametrize(
    ("ours", "message"),
    [
        (replace(COMPILED, operators={"ReLU(f[2]) -> f[2]": 1}), "only the test has ReLU"),
        (replace(COMPILED, operators={"ReLU(f[4]) -> f[4]": 2}), "only the case has ReLU(f[4])"),
        (replace(COMPILED, strategies={"ReLU [[4]]": 1}), "strategies differ"),
        (replace(COMPILED, layouts={}), "slices differ"),
        (refusal("too many"), "refuses the case, but not the test"),
    ],
)
def test_every_part_of_a_compile_counts(ours, message):
    assert difference(COMPILED, replace(COMPILED)) is None
    assert message in difference(COMPILED, ours)


def test_refusals_are_compared_by_their_reasons_and_not_by_node_names():
    original = refusal("6 is not divisible by 4")
    assert difference(original, refusal("6 is not divisible by 4", number=7)) is None
    assert "refusals differ" in difference(original, refusal("6 is not divisible by 8"))
    assert "refuses the test, but not the case" in difference(original, COMPILED)


def test_a_parameter_may_have_another_name_in_the_case():
    original = with_paths(refusal("The parameter: w1 has several users"), {"w1": "up.weight"})
    assert difference(original, refusal("The parameter: up.weight has several users")) is None
    assert difference(original, refusal("The parameter: down.weight has several users"))


def test_the_error_pattern_is_the_reason():
    assert error_pattern(refusal("the strategy (3, 1) is bad.")) == r"the strategy \(3, 1\) is bad"


def operations(parts):
    binary = st.sampled_from(["+", "-", "*", "/", "//", "%", "**", "@", "&", "|", "^", "<", "=="])
    operands = parts | st.integers(-3, 3)
    bound = st.none() | st.integers(-3, 3)
    cut = st.builds(Operation, st.just("slice"), st.tuples(bound, bound, bound))
    index = (
        operands | cut | st.lists(cut | bound | st.just(Operation("...")), max_size=3).map(tuple)
    )
    return (
        st.builds(Operation, binary, st.tuples(parts, operands) | st.tuples(operands, parts))
        | st.builds(Operation, st.sampled_from(["neg", "invert"]), st.tuples(parts))
        | st.builds(Operation, st.just("index"), st.tuples(parts, index))
    )


@settings(max_examples=150)
@given(st.recursive(st.just(Ref("x")), operations, max_leaves=6))
def test_an_expression_is_read_back_as_it_was_traced(tree):
    main = Cell(("x",), {"y": Layer("expr", "", (tree,))}, (Ref("y"),))
    (case,) = load_text(dump(case_data(Program({"x": Tensor((4, 4))}, main), 0)))
    assert case.program.main.layers["y"].args == (tree,)


def test_a_file_holds_what_most_cases_have():
    def case(rows, **layer):
        return {"inputs": {"x": [rows]}, "layers": {"y": {"op": "ReLU", **layer}}, "expect": {}}

    cases = {"a": case(8, strategy=[[8]]), "b": case(8, strategy=[[8]]), "c": case(4)}
    assert file_data(cases) == {
        "inputs": {"x": [8]},
        "layers": {"y": {"op": "ReLU", "strategy": [[8]]}},
        "cases": {
            "a": {"expect": {}},
            "b": {"expect": {}},
            "c": {"inputs": {"x": [4]}, "layers": {"y": {"strategy": None}}, "expect": {}},
        },
    }
