def test_the_strategies_of_a_search_are_pinned_inside_cells_too(in_mindspore):
    assert in_mindspore("pinned_strategies.py") == {
        "turned": ((2, 1),),
        "block": None,
        "block.inner": ((1, 2),),
        "last": ((1, 2),),
    }
