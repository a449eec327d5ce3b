"""The walk over a program's layers, and the rules for their paths."""

import pytest

from shardcase.program.model import Cell, Layer, Program, Ref
from shardcase.program.paths import (
    copy_path,
    for_every_copy,
    layer_copies,
    lies_in,
    longest_prefix,
    matches,
    prefixes,
    written_layers,
)

BLOCK = Cell(("h",), {"act": Layer("op", "ReLU", repeat=1)}, (Ref("act"),), name="block")
LAYERS = {"blocks": Layer("cell", "block", repeat=2), "head": Layer("op", "Tanh")}
PROGRAM = Program({}, Cell((), LAYERS, (Ref("head"),)), {"block": BLOCK})


def test_the_walk_expands_repeats_and_cells_in_order():
    assert [(copy.path, copy.cell.name, copy.name) for copy in layer_copies(PROGRAM)] == [
        ("blocks.0", "", "blocks"),
        ("blocks.0.act.0", "block", "act"),
        ("blocks.1", "", "blocks"),
        ("blocks.1.act.0", "block", "act"),
        ("head", "", "head"),
    ]


def test_a_written_layer_comes_once():
    assert [layer.target for layer in written_layers(PROGRAM)] == ["block", "Tanh", "ReLU"]


def test_only_a_repeated_layer_has_a_copy_number():
    assert [copy_path("a", repeat, -1) for repeat in (None, 1, 3)] == ["a", "a.0", "a.2"]


@pytest.mark.parametrize(
    ("path", "pattern"),
    [("a.3.b.10", "a.*.b.*"), ("a.{0-3,8}.w1", "a.*.w1"), ("fc1.w2", "fc1.w2"), ("a.1x", "a.1x")],
)
def test_copy_numbers_become_wildcards(path, pattern):
    assert for_every_copy(path) == pattern


def test_prefixes_end_at_dots():
    assert list(prefixes("a.bc.d")) == ["a.bc.d", "a.bc", "a"]
    assert longest_prefix("a.bc.d", {"a", "a.b"}) == "a"
    assert longest_prefix("ab", {"a"}) is None


@pytest.mark.parametrize(
    ("pattern", "path", "is_match", "is_inside"),
    [
        ("a.*", "a.0.w", True, True),
        ("a", "a.0.w", False, True),
        ("a", "ab", False, False),
        ("a[0]", "a[0]", True, True),
    ],
)
def test_wildcards(pattern, path, is_match, is_inside):
    assert (matches(pattern, path), lies_in(pattern, path)) == (is_match, is_inside)
