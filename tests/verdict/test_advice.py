"""Advice names the key that matters, however the case spells its settings."""

import pytest

from shardcase.case import load_text
from shardcase.protocol.plan import Plan
from shardcase.verdict.refusal.suspects import suspects
from shardcase.verdict.warnings import warnings


@pytest.mark.parametrize(
    ("setting", "advises_propagation"),
    [
        ("search_mode: recursive_programming", True),
        ("search_mode: sharding_propagation", False),
        ("auto_parallel_search_mode: sharding_propagation", False),
        ("sharding_propagation: true", False),
    ],
)
def test_a_case_is_not_advised_to_use_the_search_that_it_has(setting, advises_propagation):
    (case,) = load_text(
        f"parallel: {{parallel_mode: auto_parallel, device_num: 4, {setting}}}\n"
        "inputs: {x: [8, 8]}\n"
        "layers: {act: {op: ReLU, args: [x], strategy: [[1, 4]]}}\n"
    )
    (warning,) = warnings(case, [Plan(rank=0, strategies={"act": ((4, 1),)})])
    assert ("sharding_propagation" in warning.fix) == advises_propagation


def test_the_guess_about_a_lazy_cell_speaks_only_of_lazy_inline():
    (case,) = load_text(
        "inputs: {x: [8, 8]}\n"
        "cells: {block: {lazy_inline: true, inputs: [h], layers: {y: {op: ReLU, args: [h]}}}}\n"
        "layers: {a: {cell: block, args: [x]}}\n"
    )
    guess = next(suspects(case, None, ""))
    assert guess.keys == ("cells", "block", "lazy_inline")
    assert guess.edits[-1].fix == "the case compiles without it"
