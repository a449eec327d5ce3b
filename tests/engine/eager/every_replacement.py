"""A script that checks each replaced operator against plain maths in float64.

Gradients are compared with the differences of that maths, so no rule is its own reference.
"""

import math

import mindspore as ms
import numpy as np
from mindspore import mint, ops
from mindspore.mint.nn import functional as F

mint.distributed.barrier()
RANDOM = np.random.default_rng(0)
IDS = np.array([2, 0, 2, 1])
X, Y = RANDOM.normal(size=(2, 4, 6))
SQUARE, ROW = RANDOM.normal(size=(6, 6)), RANDOM.normal(size=6)


def tensor(values, dtype=ms.float32):
    return ms.Tensor(np.array(values), dtype)


def same(found, expected, tolerance=1e-4):
    assert found.shape == np.shape(expected), (found.shape, np.shape(expected))
    np.testing.assert_allclose(found.float().asnumpy(), expected, tolerance, tolerance)


def check(function, maths, *arrays, dtype=ms.float32, tolerance=1e-3):
    tensors = [tensor(values, dtype) for values in arrays]
    arrays = [item.float().asnumpy().astype(float) for item in tensors]
    result = function(*tensors)
    assert result.dtype == dtype, result.dtype
    same(result, maths(*arrays), tolerance)
    slope = RANDOM.normal(size=result.shape)
    places = tuple(range(len(arrays)))
    found = ms.grad(lambda *xs: (function(*xs).float() * tensor(slope)).sum(), places)(*tensors)
    for values, gradient in zip(arrays, found if len(arrays) > 1 else [found], strict=True):
        expected, before = np.zeros(values.shape), (maths(*arrays) * slope).sum()
        for at in np.ndindex(values.shape):
            values[at] += 1e-7
            expected[at] = ((maths(*arrays) * slope).sum() - before) / 1e-7
            values[at] -= 1e-7
        assert gradient.dtype == dtype
        same(gradient, expected, tolerance)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def rms_norm(x, gamma):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * gamma


def attention(q, k, v):
    scores = q @ k.swapaxes(-1, -2) * 0.5 + np.triu(np.full((3, 3), -1e9), 1)
    return softmax(scores) @ v


def scattered(x, source):
    return x + np.eye(4)[IDS].T @ source


def rotary(**types):
    x, *table = RANDOM.normal(size=(3, 1, 1, 2, 6))
    tensors = [tensor(values, types.get("dtype", ms.float32)) for values in (x, *table)]
    cos, sin = (item.float().asnumpy() for item in tensors[1:])
    check(
        lambda x: ops.rotary_position_embedding(x, *tensors[1:]),
        lambda x: x * cos + np.concatenate([-x[..., 3:], x[..., :3]], -1) * sin,
        x,
        **types,
    )
    # As in a compiled graph: see the `backward` case of cases/operators/RotaryPositionEmbedding.
    for gradient in ms.grad(ops.rotary_position_embedding, (0, 1, 2))(*tensors)[1:]:
        same(gradient, np.zeros(cos.shape))


def language_model_operators(**types):
    ids, mask = tensor(IDS, ms.int64), ms.Tensor(np.triu(np.ones((3, 3), bool), 1))
    check(lambda x, g: ops.rms_norm(x, g)[0], rms_norm, X, ROW, **types)
    check(ops.swiglu, lambda x: x[:, :3] / (1 + np.exp(-x[:, :3])) * x[:, 3:], X, **types)
    rotary(**types)
    check(
        lambda q, k, v: ops.flash_attention_score(
            q, k, v, 2, attn_mask=mask, scalar_value=0.5, input_layout="BNSD"
        ),
        attention,
        *RANDOM.normal(size=(3, 1, 2, 3, 4)),
        **types,
    )
    check(lambda w: F.embedding(ids, w), lambda w: w[IDS], X, **types)
    check(lambda x: x.clone(), np.copy, X, **types)
    check(F.gelu, lambda x: x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2, X, **types)
    check(
        lambda x, w, b: F.layer_norm(x, (6,), w, b),
        lambda x, w, b: (x - x.mean(1)[:, None]) / np.sqrt(x.var(1)[:, None] + 1e-5) * w + b,
        *(X, ROW, ROW[::-1]),
        **types,
    )
    check(
        lambda x: F.cross_entropy(x, ids),
        lambda x: -np.log(softmax(x))[range(4), IDS].mean(),
        X,
        **types,
    )
    check(
        lambda x, w: F.relu(x @ w)[:, 1:4].sum(0),
        lambda x, w: (x @ w).clip(0)[:, 1:4].sum(0),
        X,
        SQUARE,
        **types,
    )


def attention_with_dropout():
    def attend(q, k, v):
        ms.manual_seed(3)
        return ops.flash_attention_score(q, k, v, 2, keep_prob=0.75, input_layout="BNSD")

    # With equal scores and these values, the result shows which weights were kept.
    zeros, identity = tensor(np.zeros((2, 2, 4, 4))), tensor(np.tile(np.eye(4), (2, 2, 1, 1)))
    kept = (attend(zeros, zeros, identity).asnumpy() * 4 * 0.75).round(4)
    assert set(kept.flat) == {0, 1} and 0.6 < kept.mean() < 0.9 and (kept[0] != kept[1]).any()
    check(
        attend,
        lambda q, k, v: softmax(q @ k.swapaxes(-1, -2)) * kept / 0.75 @ v,
        *RANDOM.normal(size=(3, 2, 2, 4, 4)),
    )


def arithmetic():
    ids = tensor(IDS, ms.int64)
    if hasattr(ops, "add_rms_norm"):
        check(
            lambda x, y, g: ops.add_rms_norm(x, y, g)[0],
            lambda x, y, g: rms_norm(x + y, g),
            X,
            Y,
            ROW,
        )
    check(
        lambda x: F.gelu(x, approximate="tanh"),
        lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
        X,
    )
    check(mint.mm, np.matmul, X, SQUARE)
    check(
        lambda b, x, w: mint.addmm(b, x, w, beta=2, alpha=3),
        lambda b, x, w: 2 * b + 3 * x @ w,
        Y,
        X,
        SQUARE,
    )
    check(mint.baddbmm, lambda b, x, w: b + x @ w, Y[None], X[None], SQUARE[None])
    check(lambda x, y: mint.einsum("ab,cb->ca", x, y), lambda x, y: y @ x.T, X, Y)
    check(mint.outer, np.outer, ROW, X[0])
    check(lambda x: mint.var(x, 1), lambda x: x.var(1, ddof=1), X)
    check(lambda x: mint.std(x, correction=0), np.std, X)
    check(lambda x: mint.norm(x, 3, 0), lambda x: (abs(x) ** 3).sum(0) ** (1 / 3), X)
    check(mint.norm, np.linalg.norm, X)
    check(lambda x: mint.linalg.vector_norm(x, 1, 1), lambda x: abs(x).sum(1), X)
    check(lambda x: mint.logsumexp(x, 1), lambda x: np.log(np.exp(x).sum(1)), X)
    check(lambda x: mint.cumsum(x, 1), lambda x: x.cumsum(1), X)
    for reduction, reduce in {"mean": np.mean, "sum": np.sum, "none": np.copy}.items():
        check(
            lambda x, y, r=reduction: F.mse_loss(x, y, r),
            lambda x, y, r=reduce: r((x - y) ** 2),
            X,
            Y,
        )
    check(lambda x, y: mint.index_add(x, 0, ids, y), scattered, X, Y)
    spread = tensor(np.tile(IDS[:, None], 6), ms.int64)
    check(lambda x, y: mint.scatter_add(x, 0, spread, y), scattered, X, Y)
    weight = tensor(X)
    found = ms.grad(lambda w: F.embedding(ids, w, 0, scale_grad_by_freq=True).sum())(weight)
    same(found, np.array([0, 1, 1, 0])[:, None] * np.ones(6))
    assert not ms.amp.all_finite((tensor([1, np.inf]),)) and ms.amp.all_finite((weight,))


def moving_elements():
    ids = tensor(IDS, ms.int64)
    check(lambda x, y: mint.stack([x, y], -1), lambda x, y: np.stack([x, y], -1), X, Y)
    check(lambda x: mint.unbind(x, 1)[2], lambda x: x[:, 2], X)
    check(lambda x: x.select(1, 2), lambda x: x[:, 2], X)
    check(lambda x: mint.narrow(x, 1, -3, 2), lambda x: x[:, 3:5], X)
    check(lambda x: mint.split(x, 4, 1)[1], lambda x: x[:, 4:], X)
    check(lambda x: mint.split(x, [1, 3])[1], lambda x: x[1:], X)
    check(lambda x: mint.transpose(x, 0, 1) * 2, lambda x: x.T * 2, X)
    check(lambda x: x.repeat(2, 1, 2), lambda x: np.tile(x, (2, 1, 2)), X)
    check(lambda x: mint.repeat_interleave(x, 2, 1), lambda x: x.repeat(2, 1), X)
    check(lambda x: mint.repeat_interleave(x, ids, 0), lambda x: x.repeat(IDS, 0), X)
    check(lambda x: mint.roll(x, 2, 1), lambda x: np.roll(x, 2, 1), X)
    check(lambda x: mint.index_select(x, 1, ids), lambda x: x[:, IDS], X)
    check(lambda x: mint.tril(x, 1), lambda x: np.tril(x, 1), X)
    check(
        lambda x: F.pad(x, (2, -1, 0, 1), value=7.0),
        lambda x: np.pad(x[:, :-1], ((0, 1), (2, 0)), constant_values=7),
        X,
    )
    check(lambda x: mint.sort(x, dim=0)[0], lambda x: np.sort(x, 0), X)
    check(lambda x: mint.topk(x, 2)[0], lambda x: np.sort(x)[:, :3:-1], X)
    same(mint.topk(tensor([1, 3, 3, 2]), 3)[1], [1, 2, 3])
    same(mint.argsort(tensor(X), descending=True), np.argsort(-X))
    same(mint.argmax(tensor(X), 1), X.argmax(1))
    same(mint.argmin(tensor(X)), X.argmin())
    same(F.one_hot(ids), np.eye(3)[IDS])
    same(mint.bincount(ids, minlength=4), [1, 1, 2, 0])
    same(mint.histc(ids.float(), 2, 0, 4), [2, 2])
    assert mint.equal(ids, ids) and not mint.equal(ids, ids + 1)


def new_tensors():
    x = tensor(X, ms.float16)
    for found, expected, dtype in [
        (mint.arange(1, 7, 2), [1, 3, 5], ms.int64),
        (mint.arange(0, 1, 0.5), [0, 0.5], ms.float32),
        (mint.linspace(0, 1, 3), [0, 0.5, 1], ms.float32),
        (mint.full((2,), 1.5), [1.5, 1.5], ms.float32),
        (mint.full((2,), tensor(3), dtype=ms.int32), [3, 3], ms.int32),
        (mint.full_like(x, 2), np.full((4, 6), 2), ms.float16),
        (x.new_full((1,), 2), [2], ms.float16),
        (mint.ones([]), 1, ms.float32),
        (mint.zeros_like(x), np.zeros((4, 6)), ms.float16),
        (mint.ones_like(x, dtype=ms.bfloat16), np.ones((4, 6)), ms.bfloat16),
    ]:
        same(found, expected)
        assert found.dtype == dtype, (found.dtype, dtype)
    assert mint.empty((2, 3), dtype=ms.int32, device="Ascend").dtype == ms.int32
    assert (mint.empty(2, 3).shape, mint.empty_like(x).dtype) == ((2, 3), ms.float16)
    assert np.isnan(mint.empty(2).asnumpy()).all()
    assert x.move_to("Ascend") is x and x.to(ms.float32).dtype == ms.float32
    assert ms.__version__.startswith("2.7.") or x.to("Ascend") is x


def writes():
    for dtype in (ms.float32, ms.bfloat16):
        whole, expected = tensor(np.arange(12).reshape(3, 4), dtype), np.arange(12.0).reshape(3, 4)
        column = whole[:, 1]
        whole.add_(1).mul_(2)
        column -= 3
        whole[2].copy_(tensor([4, 3, 2, 1]))
        whole.view(-1)[0] = 9
        whole[1].masked_fill_(ms.Tensor([True, False, False, False]), 5)
        whole[:1, 2:].clamp_(0, 7)
        expected = (expected + 1) * 2 - [0, 3, 0, 0]
        expected[2], expected[0, 0], expected[1, 0], expected[0, 3] = [4, 3, 2, 1], 9, 5, 7
        same(whole, expected)
        same(column, expected[:, 1])
        whole[1:].zero_()
        whole[0].fill_(2)
        same(whole, [[2] * 4, [0] * 4, [0] * 4])

    def changed(x):
        y = x * 2
        y.add_(x)
        y *= x
        return y

    check(changed, lambda x: 3 * x * x, X)
    ids = tensor(IDS, ms.int64)
    spread = tensor(np.tile(IDS[:, None], 6), ms.int64)
    check(lambda x, y: (x * 1).index_add_(0, ids, y), scattered, X, Y)
    check(lambda x, y: (x * 1).scatter_add_(0, spread, y), scattered, X, Y)
    check(lambda x: F.relu_(x * 1), lambda x: x.clip(0), X)
    check(lambda x: ops.auto_generate.InplaceSiLU()(x * 1), lambda x: x / (1 + np.exp(-x)), X)


def writes_to_parts_under_grad(**types):
    buffer = tensor(np.zeros((3, 6)), types.get("dtype", ms.float32))
    first_row = buffer[0]

    def filled(x):
        buffer[2].fill_(5)
        buffer[0] = x[1]
        y = x * 1
        y[1:3] += x[:2]
        left, right = y[:, :3], y[:, 3:]
        left *= 2
        return mint.cat([left, right], 1)

    def maths(x):
        return (x + np.pad(x[:2], ((1, 1), (0, 0)))) * [2, 2, 2, 1, 1, 1]

    check(filled, maths, X, **types)
    same(first_row, X[1], 1e-2)
    same(buffer[2], np.full(6, 5))


def half_precision():
    for dtype in (ms.float16, ms.bfloat16):
        weight, slope = ms.Parameter(tensor([8, 4], dtype), name="w"), tensor([1, 2], dtype)
        ops.assign_add(weight, slope)
        ms.nn.Momentum([weight], 2.0, 0.0)((slope,))
        same(weight, [7, 2])
        same(ops.cumsum(mint.ones(4096, dtype=dtype), 0)[-1], 4096)
        for view_of in (mint.flatten, lambda x: x.unbind()[0], lambda x: mint.split(x, 1)[0]):
            view_of(whole := tensor([[1, 2]], dtype)).mul_(2)
            same(whole, [[2, 4]])


def operators_that_only_their_primitives_reach():
    made, ids = ops.auto_generate, tensor(IDS, ms.int64)
    check(lambda x: made.FillTensor()((2, 3), x, ms.float32), lambda x: np.full((2, 3), x), 1.5)
    check(lambda x: made.RepeatInterleaveTensor()(x, ids, 0), lambda x: x.repeat(IDS, 0), X)
    check(lambda x: made.Norm()(x, 2.0, (1,)), lambda x: np.linalg.norm(x, axis=1), X)
    same(made.InplaceFillTensor()(tensor(ROW), tensor(2)), np.full(6, 2))
    kept, mask = made.DropoutExt()(mint.ones(64), 0.5, ids[0], ids[1])
    same(kept, 2 * np.unpackbits(mask.asnumpy(), bitorder="little"))


def optimizer():
    for amsgrad in (False, True):
        weight, slopes = ms.Parameter(tensor(X), name="w"), [Y, Y / 10]
        step = mint.optim.AdamW([weight], 0.1, (0.9, 0.5), weight_decay=0.2, amsgrad=amsgrad)
        expected, mean, variance, largest = X, 0, 0, 0
        for count, slope in enumerate(slopes, 1):
            step((tensor(slope),))
            mean, variance = 0.9 * mean + 0.1 * slope, 0.5 * variance + 0.5 * slope**2
            largest = np.maximum(largest, variance) if amsgrad else variance
            move = mean / (1 - 0.9**count) / (np.sqrt(largest / (1 - 0.5**count)) + 1e-8)
            expected = expected * (1 - 0.1 * 0.2) - 0.1 * move
        same(weight, expected)


def random_numbers():
    blank = mint.zeros(4000)
    for draw, mean, deviation in [
        (lambda: mint.rand(4000), 0.5, 12**-0.5),
        (lambda: mint.rand_like(blank), 0.5, 12**-0.5),
        (lambda: mint.randn(4000), 0, 1),
        (lambda: mint.randn_like(blank), 0, 1),
        (lambda: mint.randint(0, 2, (4000,)), 0.5, 0.5),
        (lambda: mint.normal(3.0, 0.5, (4000,)), 3, 0.5),
        (lambda: mint.zeros(4000).normal_(1, 0.5), 1, 0.5),
        (lambda: mint.zeros(4000).uniform_(2, 3), 2.5, 12**-0.5),
        (lambda: F.dropout(blank + 1, 0.2), 1, 0.5),
    ]:
        ms.manual_seed(1)
        first, second = draw().asnumpy(), draw().asnumpy()
        ms.manual_seed(1)
        assert (draw().asnumpy() == first).all() and (first != second).any()
        np.testing.assert_allclose([first.mean(), first.std()], [mean, deviation], atol=0.05)
    assert sorted(mint.randperm(9).asnumpy()) == list(range(9))
    kept, slope = ms.value_and_grad(lambda x: F.dropout(x, 0.5))(blank + 1)
    same(slope, kept.asnumpy())


language_model_operators()
language_model_operators(dtype=ms.float16, tolerance=1e-2)
language_model_operators(dtype=ms.bfloat16, tolerance=5e-2)
attention_with_dropout()
arithmetic()
moving_elements()
new_tensors()
writes()
if not ms.__version__.startswith("2.7."):  # where every tensor seems to have a gradient
    writes_to_parts_under_grad()
    writes_to_parts_under_grad(dtype=ms.bfloat16, tolerance=5e-2)
half_precision()
operators_that_only_their_primitives_reach()
optimizer()
random_numbers()
