"""Seeded property tests: no text breaks the loader, and writing and reading undo each other."""

import json

from hypothesis import example, given, settings
from hypothesis import strategies as st

from case.texts import one
from shardcase.case import Case, dump, load_text
from shardcase.case.yaml.decoding import Text
from shardcase.case.yaml.reader import read_documents
from shardcase.codec import decode, encode

RICH = {
    "parallel": {"parallel_mode": 1, "device_num": 8, "global_rank": [0, 4], "pipeline_stages": 2},
    "mesh": {"dp": 2, "mp": "$n"},
    "vars": {"n": 2, "shape": ["4*$n", 32]},
    "matrix": {"m": [1, 2], "where": ["$m <= $n"]},
    "inputs": {"x": "$shape", "d": [None, {"divisor": 2}], "k": {"value": 1}},
    "params": {"w": {"shape": [2], "dtype": "float16", "init": {"uniform": [0, 1]}}},
    "consts": {"c": {"shape": [1, 2], "init": [[1, 2]]}},
    "cells": {
        "block": {"inputs": ["h"], "params": {"v": ["$n"]}, "layers": {"e": {"expr": "h[0] * v"}}}
    },
    "layers": {
        "a": {"op": "A", "args": ["x", {"list": ["w"]}], "layout": [[["dp", "mp"], None]]},
        "b": {"cell": "block", "args": ["a.1"], "repeat": 2, "stage": [0, 1], "vars": {"n": 3}},
        "y": {
            "nn": "B",
            "args": ["b"],
            "attrs": {"t": {"dtype": "int8"}},
            "strategy": {"m": [[1]]},
        },
    },
    "outputs": ["y"],
    "step": "train",
    "optimizer": {"name": "Adam", "eps": 1e-8},
    "amp": {"level": "O2"},
    "xfail": {"reason": "why", "mindspore": ">=2.9", "if": "$m > 1"},
    "expect": {
        "slices": {"b.*.v": [1]},
        "ranks": {"4": {"collectives": [{"op": "Send", "layer": "b", "ranks": [0, 4]}]}},
        "when": [{"if": "$m == 1", "collectives": {"Send": 1}, "numerics": {"rtol": 0.1}}],
    },
    "cases": {"a": {"layers": {"a": {"recompute": True}}}},
}
CALLS = {
    "mode": "pynative",
    "inputs": {"x": [2]},
    "cells": {"f": {"shared": True, "inputs": ["h"], "layers": {"y": {"expr": "h * h"}}}},
    "calls": [{"cell": "f", "args": ["x"], "grad": "first", "sens": 1, "expect": [[1, 2]]}],
}


def places(data, keys=()):
    children = (
        data.items()
        if isinstance(data, dict)
        else enumerate(data)
        if isinstance(data, list)
        else ()
    )
    for key, child in children:
        yield (*keys, key)
        yield from places(child, (*keys, key))


WORDS = sorted({str(key) for sample in (RICH, CALLS) for keys in places(sample) for key in keys})
WORDS += ["$n", "$none", "$shape", "$n / 0", "*", "", "all", "error", "include", "import", "text"]
words = st.sampled_from(WORDS)
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(allow_nan=False)


def nested(texts):
    return st.recursive(
        scalars | st.integers(-1, 3) | texts,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
        max_leaves=6,
    )


@st.composite
def mutants(draw):
    sample = draw(st.sampled_from([RICH, RICH, RICH, CALLS]))
    data = json.loads(json.dumps(sample))
    for _ in range(draw(st.integers(1, 3))):
        *outer, last = draw(st.sampled_from(list(places(data))))
        parent = data
        for key in outer:
            parent = parent[key]
        change = draw(st.sampled_from(["replace", "replace", "remove", "rename"]))
        if change == "replace":
            parent[last] = draw(nested(words))
        elif change == "rename" and isinstance(parent, dict):
            parent[draw(words)] = parent.pop(last)
        else:
            del parent[last]
    return data


def check_is_case_or_placed_problems(text):
    cases = load_text(text)
    for case in cases:
        if isinstance(case, Case):
            assert decode(encode(case.program)) == case.program
            again = one(dump(case.source.expanded()))
            assert (again.program, again.ranks, again.xfail) == (
                case.program,
                case.ranks,
                case.xfail,
            )
        else:
            assert case.problems
            assert all(problem.place.line >= 1 and problem.message for problem in case.problems)
            assert "object at 0x" not in repr(case.problems)
    return cases


def test_the_samples_are_valid():
    for sample in (RICH, CALLS):
        assert all(
            isinstance(case, Case) for case in check_is_case_or_placed_problems(dump(sample))
        )


@settings(max_examples=300)
@given(mutants())
def test_any_value_anywhere_gives_a_case_or_placed_problems(data):
    check_is_case_or_placed_problems(dump(data))


@settings(max_examples=300)
@given(st.data())
def test_any_slip_of_the_hand_gives_a_case_or_placed_problems(data):
    text = dump(RICH)
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(text)))
        typed = data.draw(st.text("{}[](),:-?&*!|>'\"#$%@ \n\ta1层", max_size=2))
        text = text[:start] + typed + text[start + data.draw(st.integers(0, 3)) :]
    check_is_case_or_placed_problems(text)


@settings(max_examples=200)
@given(st.binary(max_size=30))
def test_any_bytes_give_placed_problems(data):
    check_is_case_or_placed_problems(data)


# Elsewhere in a case, a number under one of these keys is read as text.
TEXT_KEYS = st.sampled_from(["description", "error", "expr", "text", "reason", "skip", "if"])


@settings(max_examples=300)
@given(nested(TEXT_KEYS | st.text(max_size=5) | st.text("0123456789.e-+_:,x <(", max_size=4)))
@example({"if": 0})
def test_reading_undoes_writing(value):
    data = {"mindformers": {"set": {"a": value}}, "speed_up": value}
    (document,) = read_documents(Text("f", dump(data)))
    assert (json.dumps(document.data), document.flaws) == (json.dumps(data), [])


@settings(max_examples=30)
@given(st.permutations(range(6)))
def test_the_order_of_writing_does_not_change_the_order_of_evaluation(order):
    layers = {f"a{i}": {"op": "ReLU", "args": [f"a{i - 1}" if i else "x"]} for i in order}
    main = one(dump({"inputs": {"x": [1]}, "layers": layers})).program.main
    assert list(main.layers) == [f"a{i}" for i in range(6)]
