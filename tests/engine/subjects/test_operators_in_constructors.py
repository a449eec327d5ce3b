"""The constructor of an `import` layer runs its operators on the CPU."""

MODULE = """\
import mindspore as ms
from mindspore import mint, nn, ops


class Masked(nn.Cell):
    def __init__(self, mask):
        super().__init__()
        self.mask, self.w = mask, ms.Parameter(ops.ones((8, 8)) * 0.5)
        self.product = ops.MatMul().shard(((2, 1), (1, 2)))

    def construct(self, x):
        return mint.add(self.product(x, self.w), self.mask.t()).reshape(-1)


def triangle():
    return Masked(ops.tril(ops.ones((8, 8))).clone())


def without_a_kernel():
    assert ms.get_context("device_target") == "Ascend"
    return Masked(ops.auto_generate.DynamicQuantExt()(ops.ones((8, 8), ms.float16))[0])
"""
CASE = """\
parallel: {{parallel_mode: semi_auto_parallel, device_num: 4}}
inputs: {{x: [8, 8]}}
layers:
  m: {{import: "masked:{factory}", args: [x]}}
expect: {expect}
"""


def result_of(judge, folder, factory, expect):
    (folder / "masked.py").write_text(MODULE)
    text = CASE.format(factory=factory, expect=expect)
    return judge(text, file=str(folder / "case.yaml"), allow_import=True)


def test_a_factory_and_a_constructor_may_run_operators(judge, tmp_path):
    result = result_of(judge, tmp_path, "triangle", "{slices: {m.w: [8, 4]}, numerics: true}")
    assert result.outcome == "passed", result.problems


def test_a_missing_cpu_kernel_is_our_limit_and_no_refusal(judge, tmp_path):
    result = result_of(judge, tmp_path, "without_a_kernel", "{error: DynamicQuant}")
    assert result.outcome == "crashed"
    assert "no CPU kernel for DynamicQuantExt" in result.problems[0].message
