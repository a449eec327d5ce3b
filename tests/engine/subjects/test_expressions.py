"""The code that is generated for an `expr` computes what Python would."""

import json

import numpy as np
import pytest

A = np.arange(12).reshape(3, 4)


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        ("a[(0, 1), 1:]", A[(0, 1), 1:]),
        ("a[[2, 0], ::2]", A[[2, 0], ::2]),
        ("(a + 1)[..., -1]", (A + 1)[..., -1]),
        ("a - (a - 1) * -(a + 2)", A - (A - 1) * -(A + 2)),
    ],
)
def test_an_expression_gives_the_values_of_numpy(judge, expr, expected):
    result = judge(f"""
        mode: pynative
        inputs: {{a: {{shape: [3, 4], init: {A.tolist()}}}}}
        cells:
          net: {{inputs: [a], layers: {{y: {{expr: "{expr}"}}}}}}
        calls:
          - {{cell: net, args: [a], expect: [{json.dumps(expected.tolist())}]}}
        """)
    assert (result.outcome, result.problems) == ("passed", ())
