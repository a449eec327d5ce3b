"""Reports are checked against the program's types, so those must allow all that a case does."""

import pytest
from pydantic import TypeAdapter

from shardcase.program.model import Layout


@pytest.mark.parametrize(
    "layout",
    [
        (("dp", None), (("dp", "mp"), None)),
        ((("dp", None), ("dp", None)),),
        (((("dp", "mp"), None), (None, "mp")),),
    ],
)
def test_the_layout_type_allows_a_list_of_tensors(layout):
    assert TypeAdapter(Layout).validate_python(layout) == layout
