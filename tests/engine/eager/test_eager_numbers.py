import pytest

LAYERS = """
    script: {file: train.py, function: step}
    inputs: {x: [4, 6]}
    params: {w: [6, 4]}
    consts: {shift: [4]}
    layers:
      product: {op: MatMul, args: [x, w]}
      y: {expr: product + shift}
"""
PORT = """
    def step(tensors):
        own, corner = slice(3 * rank, 3 * rank + 3), 3 * rank
        x, w = ms.Tensor(tensors["x"][:, own]), ms.Tensor(tensors["w"][own])
        net = lambda x, w: ops.AllReduce()(x @ w) + ms.Tensor(tensors["shift"])
        if "sens" not in tensors:
            return {"y": net(x, w)}
        sens = ms.Tensor(tensors["sens"]) / 2
        dx, dw = ms.grad(lambda x, w: (net(x, w) * sens).sum(), (0, 1))(x, w)
        return {"x": (dx, (0, corner)), "w": (dw, (corner, 0))}
"""


@pytest.fixture
def port(on_ranks):
    def port(old="", new="", more=""):
        assert old in PORT
        return on_ranks(PORT.replace(old, new), case=f"{LAYERS}    {more}")

    return port


def test_a_right_port_is_verified_with_all_that_it_returns(port):
    forward, backward = port().numerics, port(more="step: grad").numerics
    assert forward.verified and [item.name for item in forward.compared] == ["y"]
    assert backward.verified and [item.name for item in backward.compared] == ["x", "w"]


@pytest.mark.parametrize(
    ("old", "new", "more", "message"),
    [
        ("ops.AllReduce()", "", "", "output `y` differs from one device's"),
        ("(corner, 0)", "(3 - corner, 0)", "step: grad", "the gradient of `w` differs"),
        ('["sens"]) / 2', '["sens"])', "step: grad", "all are 2 times the right value"),
        (
            'tensors["sens"]',
            'tensors["sens"][::-1].copy()',
            "step: grad",
            "gradient of `x` differs",
        ),
        ("net(x, w)}", "(net(x, w)[:2], (0, 0))}", "", "at [2, 0] no rank has a value"),
        ("net(x, w)}", "net(x, w) + rank}", "", "rank 1 has"),
        ("net(x, w)}", "net(x, w)[:2]}", "", "the shape [2, 4]"),
        ("(corner, 0)", "(corner + 1, 0)", "step: grad", "does not lie inside the whole tensor"),
        ('{"y": net(x, w)}', "{}", "", "no rank returns `y`"),
        ('"y"', '"z"', "", "rank 0 returns `z`, which the layers do not give"),
        ('{"y": net(x, w)}', "net(x, w)", "", "rank 0 returns a Tensor"),
    ],
)
def test_a_wrong_port_fails(port, old, new, more, message):
    result = port(old, new, more)
    assert result.outcome == "failed"
    assert message in result.problems[0].message


def test_a_missing_wait_fails(port):
    gather = "ms.communication.comm_func.all_reduce(x @ w, async_op=True)[0]"
    assert port("ops.AllReduce()(x @ w)", gather).outcome == "failed"


@pytest.mark.parametrize(
    ("layers", "reason"),
    [
        ("{y: {expr: x * 0}}", "proves nothing"),
        ("{y: {fn: ops.dropout, args: [x]}}\ntraining: true", "the layers are random"),
    ],
)
def test_a_check_that_says_nothing_is_unverified(on_ranks, layers, reason):
    case = f"script: {{file: train.py, function: step}}\ninputs: {{x: [8, 8]}}\nlayers: {layers}"
    result = on_ranks("step = lambda tensors: {'y': tensors['x'] * 0}", 1, case)
    assert result.outcome == "unverified"
    assert reason in result.problems[0].message
