"""Reading, comparing and replacing strategies."""

from dataclasses import replace

from shardcase.program.edits import with_layer, with_strategy
from shardcase.program.model import Cell, Layer, Program
from shardcase.program.strategies import flat_strategy, same_splits, written_strategy

WITH_LAYOUT = Layer("op", "ReLU", layout=((("dp", "mp"), None),), mesh={"dp": 2, "mp": 4})


def test_a_layout_gives_the_product_of_its_axes():
    assert written_strategy(WITH_LAYOUT) == ((8, 1),)


def test_a_list_of_tensors_is_flattened_and_a_scalar_keeps_its_entry():
    assert flat_strategy([[[2, 1], [4, 1]], [], [8]]) == ((2, 1), (4, 1), (), (8,))


def test_nesting_and_scalars_do_not_make_strategies_differ():
    assert same_splits((((2, 1), (2, 1)), ()), ((2, 1), (2, 1)))
    assert not same_splits(((2, 1),), ((1, 2),))


def test_a_strategy_replaces_the_layout_and_its_mesh():
    assert with_strategy(WITH_LAYOUT, ((2, 1),)) == Layer("op", "ReLU", strategy=((2, 1),))


def test_an_inner_strategy_leaves_the_others():
    dense = Layer("nn", "Dense", inner_strategies={"matmul": ((2, 1),), "bias_add": ((2,),)})
    assert with_strategy(dense, None, "matmul").inner_strategies == {"bias_add": ((2,),)}


def test_an_equal_layer_is_not_replaced():
    twin, new = replace(WITH_LAYOUT), Layer("op", "Tanh")
    program = Program({}, Cell((), {"a": WITH_LAYOUT, "b": twin}, ()))
    assert with_layer(program, twin, new).main.layers == {"a": WITH_LAYOUT, "b": new}
