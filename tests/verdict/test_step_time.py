"""The step time, and the key `hardware`."""

from dataclasses import replace

import pytest

from shardcase.case import load_text
from shardcase.protocol.costs import Stretch, Transfer, Work
from shardcase.protocol.hardware import MACHINES, size_in_bytes
from shardcase.protocol.plan import Plan
from shardcase.verdict.step_time import step_time

NET = "inputs: {x: [8, 8]}\nlayers: {y: {op: ReLU, args: [x]}}\n"
# After the efficiencies, it does 1e12 FLOPs a second, and sends 7 GB/s or, between nodes, 1 GB/s.
SLOW = replace(
    MACHINES["a2"], tflops=1 / 0.7, bandwidth_in_node=7 / 0.7, bandwidth_between_nodes=1 / 0.7
)
SECOND, GB = Stretch(half_flops=10**12), 10**9


def timed(events, op, ranks, hardware=SLOW):
    work = Work(16, (SECOND,), (Transfer(op, tuple(ranks), 7 * GB, backward=False),), events)
    return step_time([Plan(0, work=work)], hardware)


@pytest.mark.parametrize(
    ("op", "ranks", "seconds"),
    [
        ("AllGather", range(8), 1),
        ("AllGather", range(2), 7),  # one of the seven links of the mesh
        ("AllGather", (0, 8), 7),
        ("AllGather", range(16), 14 / 15 + 7 / 15),  # only one part in 15 leaves the node
        ("AlltoAll", range(16), 7 / 15 + 7 * 8 / 15),
    ],
)
def test_a_collective_uses_the_links_between_its_ranks(op, ranks, seconds):
    assert timed("s0 w1", op, ranks).communication == pytest.approx(seconds, rel=1e-3)


def test_only_what_no_kernel_hides_counts_as_communication():
    switched = replace(SLOW, full_mesh=False)
    assert timed("s0 c0 c0 w1", "AllReduce", (0, 1), switched).communication == 0
    queued = timed("s0 s0 s0 c0 w1", "AllReduce", (0, 1), switched)
    assert (queued.compute, queued.communication) == pytest.approx((1, 2), rel=1e-3)


@pytest.mark.parametrize("micro_batches", [4, 8])
def test_a_pipeline_waits_for_as_long_as_its_bubble(judge, micro_batches):
    result = judge(f"""
        parallel: {{parallel_mode: semi_auto_parallel, device_num: 2, pipeline_stages: 2}}
        hardware: {{tflops: 0.001}}
        inputs: {{x: [512, 256]}}
        cells:
          block:
            inputs: [x]
            params: {{w: [256, 256]}}
            layers: {{y: {{op: MatMul, args: [x, w]}}, act: {{op: Tanh, args: [y]}}}}
        layers: {{blocks: {{cell: block, args: [x], repeat: 2, stage: [0, 1]}}}}
        step: train
        micro_batches: {micro_batches}
    """)
    time = step_time(result.plans, result.case.hardware)
    assert time.compute + time.communication + time.waiting == pytest.approx(time.seconds)
    # The last stage does three products for each micro-batch. It waits for the first stage's one
    # product at the start, and for its one at the end.
    assert time.waiting == pytest.approx(2 / 3 * time.compute / micro_batches, rel=0.01)
    assert "each stage" in step_time(result.plans[:1], result.case.hardware).why_unknown


def test_a_receive_that_nothing_answers_gives_no_time():
    work = Work(2, (), (Transfer("Receive", (0, 1), 4, backward=False),), "s0 w1")
    plans = [Plan(rank, work=work, stages=2) for rank in (0, 1)]
    assert step_time(plans, SLOW).seconds is None
    assert step_time([Plan(0)], SLOW) is None


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("", MACHINES["a2"]),
        ("soc: ascend910_93", MACHINES["a3"]),
        ("soc: ascend910", None),
        ("hardware: A3", MACHINES["a3"]),
        (
            "hardware: {machine: a3, memory: 32G}",
            replace(MACHINES["a3"], name="a3 with own figures", memory=32 << 30),
        ),
    ],
)
def test_the_hardware_follows_the_chip_and_never_reaches_the_compiler(keys, expected):
    (case,), (plain,) = load_text(NET + keys), load_text(NET)
    assert case.hardware == expected
    assert replace(case.program, soc=plain.program.soc) == plain.program


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("hardware: a4", "`a3`"),
        ("hardware: {tflops: 0}", "at least"),
        ("hardware: {tflops: 354e12}", "at most"),
        ("hardware: {bandwidth_in_node: .nan}", "`bandwidth_in_node` must be"),
        ("hardware: {devices_per_node: 0}", "at least 1"),
        ("hardware: {memory: 0G}", "at least 1"),
        ("hardware: {memory: 64 Gigs}", "a size"),
        ("hardware: {tflops: 300}\nsoc: ascend910", "has no figures for `ascend910`"),
        ("expect: {max_memory: 58X}", "a size"),
        ("expect: {max_memory: -1G}", "a size"),
    ],
)
def test_an_impossible_figure_is_a_mistake_with_a_line(keys, message):
    (case,) = load_text(NET + keys)
    (problem,) = case.problems
    assert problem.place.line == 3
    assert message in problem.message


def test_sizes_count_in_powers_of_two():
    sizes = ["58G", "58GB", "58 GiB", "58g", "59392M"]
    assert set(map(size_in_bytes, sizes)) == {58 << 30}
    assert (size_in_bytes("0.5K"), size_in_bytes("12B")) == (512, 12)
