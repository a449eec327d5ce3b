"""Runs each stand-in beside the same maths in MindSpore's plain operators and its own autodiff.

Writes the largest relative error of each result to a file.
"""

import sys
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import ops

from shardcase.evaluate.replacements import REPLACEMENTS
from shardcase.protocol import encode

generator = np.random.default_rng(0)
BSH, BNSD, SBH, BSND, TND = range(5)
ANY = 2**31 - 1


def normal(*shape):
    return generator.normal(size=shape).astype(np.float32)


def errors(plain, inputs, forward, backward):
    """`backward` gets the output's gradient, and gives those of all inputs."""
    tensors = [ms.Tensor(values) for values in inputs]
    output = plain(*tensors).asnumpy()
    slope = normal(*output.shape)
    positions = tuple(range(len(inputs)))
    gradients = ms.grad(lambda *args: plain(*args) * ms.Tensor(slope), positions)(*tensors)
    gradients = gradients if isinstance(gradients, tuple) else (gradients,)
    expected = [output, *(gradient.asnumpy() for gradient in gradients)]
    pairs = list(zip([forward, *backward(slope)], expected, strict=True))
    assert all(ours.shape == theirs.shape for ours, theirs in pairs)
    return [float(np.abs(ours - theirs).max() / np.abs(theirs).max()) for ours, theirs in pairs]


def rms_norm(*normed):
    x, gamma = normal(2, 3, 8), normal(*normed)
    axes = tuple(range(3 - len(normed), 3))
    y, scale = REPLACEMENTS["RmsNorm"](x, gamma, 0.1)
    return errors(
        lambda x, gamma: x / ops.sqrt(ops.mean(x * x, axes, True) + 0.1) * gamma,
        (x, gamma),
        y,
        lambda slope: REPLACEMENTS["RmsNormGrad"](slope, x, scale, gamma),
    )


def swiglu(axis):
    def plain(x):
        gate, linear = ops.Split(axis, 2)(x)
        return gate / (1 + ops.exp(-gate)) * linear

    x = normal(4, 6)
    y = REPLACEMENTS["Swiglu"](x, axis)
    return errors(plain, (x,), y, lambda slope: [REPLACEMENTS["SwigluGrad"](slope, x, axis)])


def rotary(mode):
    turn = np.zeros((6, 6), np.float32)
    for first, second in [(0, 1), (2, 3), (4, 5)] if mode else [(0, 3), (1, 4), (2, 5)]:
        turn[second, first], turn[first, second] = -1, 1
    x, cos, sin = normal(2, 3, 4, 6), normal(1, 1, 4, 6), normal(1, 1, 4, 6)
    return errors(
        lambda x, cos, sin: x * cos + ops.matmul(x, ms.Tensor(turn)) * sin,
        (x, cos, sin),
        REPLACEMENTS["RotaryPositionEmbedding"](x, cos, sin, mode),
        lambda slope: REPLACEMENTS["RotaryPositionEmbeddingGrad"](slope, cos, sin, x, mode),
    )


def attention(layout=BNSD, mode=0, mask=None, seen=None, shift=None, band=(ANY, ANY), ends=()):
    """4 heads share 2 of keys; 3 queries look at 5 keys. `seen` has a row of 0 and 1 for each."""
    batch = 1 if layout == TND else 2

    def laid_out(x):
        if layout == BNSD:
            return x
        x = x.transpose(2, 0, 1, 3) if layout == SBH else x.transpose(0, 2, 1, 3)
        return x[0] if layout == TND else x if layout == BSND else x.reshape(*x.shape[:2], -1)

    def by_head(x, heads):
        if layout == BNSD:
            return x
        if layout == SBH:
            return x.reshape(-1, batch, heads, 4).transpose(1, 2, 0, 3)
        return x.reshape(batch, -1, heads, 4).transpose(0, 2, 1, 3)

    def plain(q, k, v):
        shared = ms.Tensor([0, 0, 1, 1])
        k, v = (ops.gather(by_head(x, 2), shared, 1) for x in (k, v))
        scores = ops.matmul(by_head(q, 4), k.transpose(0, 1, 3, 2))
        scores = (scores if shift is None else scores + ms.Tensor(shift)) * 0.5
        weights = ops.exp(scores) * ms.Tensor(np.float32(1 if seen is None else seen))
        return laid_out(ops.matmul(weights / weights.sum(-1, keepdims=True), v))

    inputs = [laid_out(normal(batch, *size, 4)).copy() for size in ((4, 3), (2, 5), (2, 5))]
    masks = shift, None, None, mask
    settings = None, *(ends or (None, None)), 4, 1.0, 0.5, *band, 0, layout, mode
    results = REPLACEMENTS["FlashAttentionScore"](*inputs, *masks, *settings)
    backward = REPLACEMENTS["FlashAttentionScoreGrad"]
    return errors(
        plain,
        inputs,
        results[3],
        lambda slope: backward(*inputs, slope, *masks, *results, *settings)[:3],
    )


def resize(corners):
    """Two ranks make 5 columns each of an image 6 wide: from columns 0-3, and from 2 or 3 on."""
    image, start = normal(1, 2, 3, 6), 2 if corners else 3
    common = {"ori_image_size": (3, 6), "split_size": (5, 5), "align_corners": corners}
    ranks = [
        ({**common, "src_start_w": 0, "dst_start_w": 0}, np.s_[..., :4], np.s_[..., :5]),
        ({**common, "src_start_w": start, "dst_start_w": 5}, np.s_[..., start:], np.s_[..., 5:]),
    ]

    def backward(slope):
        total = np.zeros_like(image)
        for attrs, given, made in ranks:
            rule = REPLACEMENTS["ParallelResizeBilinearGrad"]
            total[given] += rule(attrs, slope[made], image[given], (5, 10))
        return [total]

    rule = REPLACEMENTS["ParallelResizeBilinear"]
    parts = [rule(attrs, image[given], (5, 10)) for attrs, given, _ in ranks]
    resized = ops.ResizeBilinearV2(align_corners=corners)
    return errors(lambda x: resized(x, (5, 10)), (image,), np.concatenate(parts, 3), backward)


def rows(*texts):
    return np.array([[int(digit) for digit in text] for text in texts])


def main():
    ms.set_context(mode=ms.PYNATIVE_MODE, device_target="CPU", pynative_synchronize=True)
    triangle = np.triu(np.ones((2048, 2048), np.uint8), 1)
    holes = rows("10110", "01111", "11001")
    found = {
        "RmsNorm": rms_norm(8),
        "RmsNorm over two dimensions": rms_norm(3, 8),
        "Swiglu": swiglu(-1),
        "Swiglu on rows": swiglu(0),
        "rotary halves": rotary(0),
        "rotary neighbours": rotary(1),
        **{f"attention in layout {layout}": attention(layout) for layout in (BSH, BNSD, SBH, BSND)},
        "attention with a shift": attention(shift=normal(1, 4, 3, 5)),
        "attention with a mask": attention(mode=1, mask=1 - holes, seen=holes),
        "attention with a mask in a band": attention(
            mask=1 - holes, band=(1, 2), seen=rows("10100", "01110", "01001")
        ),
        "causal from the left": attention(
            mode=2, mask=triangle, seen=rows("10000", "11000", "11100")
        ),
        "causal from the right": attention(
            mode=3, mask=triangle, seen=rows("11100", "11110", "11111")
        ),
        "band": attention(mode=4, mask=triangle, band=(1, 0), seen=rows("01100", "00110", "00011")),
        "two sequences": attention(
            TND, 3, triangle, rows("11000", "00110", "00111"), ends=((1, 3), (2, 5))
        ),
        "resize": resize(False),
        "resize with aligned corners": resize(True),
    }
    Path(sys.argv[1]).write_text(encode(found))


if __name__ == "__main__":
    main()
