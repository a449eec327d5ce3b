from pathlib import Path

import pytest

from shardcase.protocol.plan import count_by_op

HERE = Path(__file__).parent


def test_every_collective_gives_what_mindspore_documents(on_ranks):
    result = on_ranks("", 4, f"script: {HERE / 'every_collective.py'}")
    assert (result.outcome, result.problems) == ("passed", ())
    assert set(count_by_op(result.plans[0].collectives)) == {
        *("AllGather", "AllGatherV", "AllReduce", "AlltoAll", "AlltoAllV", "Barrier"),
        *("BatchISendIRecv", "Broadcast", "CollectiveGather", "CollectiveScatter"),
        *("Receive", "Reduce", "ReduceScatter", "ReduceScatterV", "Send"),
    }


def test_every_replacement_agrees_with_plain_maths_and_is_named(on_ranks):
    result = on_ranks("", 1, f"script: {HERE / 'every_replacement.py'}")
    assert (result.outcome, result.problems) == ("passed", ())
    documented = (HERE.parents[2] / "docs" / "eager.md").read_text()
    table = documented.partition("## Operators")[2].partition("\n## ")[0]
    rows = [line.split("|")[2] for line in table.splitlines() if line.startswith("| ")][1:]
    assert set(result.plans[0].replaced) == {
        name.strip() for row in rows for name in row.split(",")
    }


def test_only_a_collective_of_the_same_group_may_read_a_result_without_a_wait(on_ranks):
    code = """
        for group, expected in [(None, 2), (dist.new_group([0, 1]), 0)]:
            part, whole = mint.zeros((2, 2)), mint.zeros((4, 2))
            dist.reduce_scatter_tensor(part, x, async_op=True)
            dist.all_gather_into_tensor(whole, part, group)
            assert (whole.asnumpy() == expected).all(), whole
    """
    result = on_ranks(code)
    assert (result.outcome, result.problems) == ("passed", ())


def test_a_plan_has_bytes_groups_directions_and_lines(on_ranks):
    code = """
        pair = dist.new_group([rank // 2 * 2, rank // 2 * 2 + 1])
        def loss(x):
            return ops.AllGather(pair)(x).sum()
        gradient = ms.grad(loss)(x.half())
        dist.all_reduce(x)
        dist.send(x, 3) if rank == 2 else dist.recv(x, 2) if rank == 3 else None
    """
    (plan,) = on_ranks(code, "4, global_rank: 2").plans
    assert [(c.op, c.ranks, c.bytes, c.direction, c.dtype, c.line) for c in plan.collectives] == [
        ("AllGather", (2, 3), 16, "forward", "float16", "train.py:9"),
        ("ReduceScatter", (2, 3), 16, "backward", "float16", "train.py:9"),
        ("AllReduce", (0, 1, 2, 3), 48, "forward", "float32", "train.py:11"),
        ("Send", (2, 3), 32, "forward", "float32", "train.py:12"),
    ]
    assert (plan.rank, plan.comm_bytes, plan.memory, plan.flops) == (2, 112, None, None)


@pytest.mark.parametrize(
    "expect",
    [
        "max_memory: 1G",
        "max_param_bytes: 1000000",
        "operators: [{op: MatMul, count: 0}]",
        "slices: {w: null}",
        "strategies: {up: [[1]]}",
    ],
)
def test_what_only_a_graph_shows_is_unverified(on_ranks, expect):
    result = on_ranks("dist.barrier()", 1, f"script: train.py\nexpect: {{{expect}}}")
    assert result.outcome == "unverified"


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("mint.diag(x)", "no CPU kernel for DiagExt"),
        ("try: mint.diag(x)\nexcept RuntimeError: pass", "no CPU kernel for DiagExt"),
        (
            "os.write(2, b'what(): The kernel Fused unregistered.'); os.abort()",
            "no CPU kernel for Fused",
        ),
        (
            "ms.context.MSContext.get_instance().set_param("
            "ms._c_expression.ms_ctx_param.pynative_synchronize, False); mint.diag(x)",
            "no CPU kernel for DiagExt",
        ),
        ("ops.Primitive('DistCommNew')(x)", "lack the collective DistCommNew"),
        ("ms.set_context(mode=ms.GRAPH_MODE); ms.nn.ReLU()(x)", "also needs graph mode"),
        ("def f(x):\n  y = x * 1; v = y[1:]; y.add_(x); return v * 2\nms.grad(f)(x)", "in place"),
        ("def f(x):\n  y = x * 1; v = y[1:]; v += 1; return y * 2\nms.grad(f)(x)", "in place"),
        ("ms.grad(ms.grad(lambda x: ops.AllReduce()(x) ** 3))(x)", "gradient of their gradient"),
        ("try: ops.Primitive('DistCommNew')(x)\nexcept Exception: pass", "lack the collective"),
        ("mint.scatter(x, 0, mint.zeros((1, 2), dtype=ms.int64), x)", "Scatter with these shapes"),
    ],
)
def test_what_the_ranks_can_not_run_is_unverified(on_ranks, code, reason):
    result = on_ranks(f"dist.all_reduce(x)\n{code}", 1)
    assert result.outcome == "unverified"
    assert reason in result.problems[0].message


def test_a_subclass_of_tensor_gets_our_operators_but_not_those_of_a_jit_function(on_ranks):
    code = """
        seen = []
        class Distributed(ms.Tensor):
            def __fallback__(self, operator, args=(), kwargs=None):
                seen.append(operator.name)
                return operator(*(x if item is self else item for item in args))
        wrapped = ms.Tensor._make_subclass(Distributed, x)
        dist.all_reduce(wrapped)
        assert (wrapped.clone().asnumpy() == 2).all()
        assert (ms.jit(lambda t: ops.AllReduce()(t * 2))(wrapped).asnumpy() == 8).all()
        assert seen == ["DistCommAllReduce", "Clone"], seen
    """
    result = on_ranks(code)
    assert (result.outcome, result.problems) == ("passed", ())


def test_mindspores_own_data_parallel_training_runs(on_ranks):
    code = """
        ms.set_auto_parallel_context(parallel_mode="data_parallel", device_num=2)
        net = ms.nn.Dense(2, 1, weight_init="ones", has_bias=False)
        ms.nn.TrainOneStepCell(net, ms.nn.SGD(net.trainable_params(), 1.0))(x * rank)
        assert (net.weight.asnumpy() == 1 - (0 + 4)).all(), net.weight.asnumpy()
    """
    result = on_ranks(code)
    assert (result.outcome, result.problems) == ("passed", ())
    assert count_by_op(result.plans[0].collectives) == {"AllReduce": 1}
    assert not result.warnings  # the optimizer's `jit` function is not the user's


def test_a_jit_function_applies_the_hooks_of_parameters(on_ranks):
    code = """
        dist.all_reduce(x)
        net = ms.nn.SequentialCell(ms.nn.Dense(2, 1, weight_init="ones", has_bias=False))
        net.register_parameter_forward_hook(lambda weight: ops.AllGather()(weight))
        assert ms.jit(lambda x: net(x))(x).shape == (4, 2)
        assert net(x).shape == (4, 1)
    """
    result = on_ranks(code)
    assert (result.outcome, result.problems) == ("passed", ())
    assert [warning.message for warning in result.warnings] == [
        "`jit` functions were not compiled, but ran operator by operator: train.py:10"
    ]


def test_in_a_jit_function_the_users_gradients_may_have_another_shape(on_ranks):
    code = """
        dist.all_reduce(x)
        class Gather(ms.nn.Cell):
            def construct(self, part):
                return ops.AllGather()(part)
            def bprop(self, part, whole, slope):
                return (slope,)
        def scatter(slope):
            return ops.ReduceScatter()(slope)
        def loss(part):
            return (ops.InsertGradientOf(scatter)(Gather()(part)) ** 2).sum()
        for dtype in (ms.float32, ms.bfloat16):
            gradient = ms.jit(ms.grad(loss))((x * rank).astype(dtype))
            assert gradient.shape == (4, 2) and (gradient == 2 * 2 * 2 * rank).all(), gradient
        unscattered = ms.jit(ms.grad(lambda part: Gather()(part).sum()))(x)
        assert unscattered.shape == (8, 2) and (unscattered == 1).all(), unscattered
    """
    result = on_ranks(code)
    assert (result.outcome, result.problems) == ("passed", ())


@pytest.mark.parametrize(
    ("attrs", "outcome"),
    [("op: max, dest_rank: 1", "passed"), ("op: sum", "failed"), ("fusion: 0", "unverified")],
)
def test_a_collective_is_matched_by_its_attributes(on_ranks, attrs, outcome):
    case = f"script: train.py\nexpect: {{collectives: [{{op: Reduce, attrs: {{{attrs}}}}}]}}"
    assert on_ranks("dist.reduce(x, 1, 'max')", 2, case).outcome == outcome
