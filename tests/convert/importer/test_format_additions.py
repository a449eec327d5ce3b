"""The keys that imported tests need, each on the real compiler."""

import pytest

from shardcase.verdict.result import Outcome

SEMI = "parallel: {parallel_mode: semi_auto_parallel, device_num: 8}\n"
ROWS = (
    SEMI
    + """
inputs: {x: [16, 32]}
params: {w: [32, 64]}
layers:
  y: {op: MatMul, args: [x, w], strategy: [[8, 1], [1, 1]]}
"""
)
SUMS = ROWS.replace("[[8, 1], [1, 1]]", "[[1, 8], [8, 1]]")
PROJECT = """
parallel: {parallel_mode: auto_parallel, search_mode: sharding_propagation, device_num: 8}
inputs: {x: [16, 32]}
cells:
  project:
    inputs: [x]
    params: {w: [32, 64]}
    layers: {y: {op: MatMul, args: [x, w]}}
"""

PASSING = {
    "functions": SEMI
    + """
inputs: {x: [16, 32]}
layers:
  soft: {fn: ops.softmax, args: [x], attrs: {axis: 1}}
  wide: {fn: Tensor.reshape, args: [soft, [8, 64]]}
  top: {fn: Tensor.sum, args: [wide], attrs: {axis: 0, keepdims: true}}
  mask: {expr: "~(top > 0) | (top < 1)"}
  y: {op: LogicalNot, args: [mask], strategy: [[1, 8]]}
expect: {strategies: {y: [[1, 8]]}}
""",
    # Only a weight's gradient is summed over the ranks that split the rows.
    "gradient by the first input": ROWS + "step: grad\ngrad: first\nexpect: {collectives: {}}",
    "gradient by the parameters": ROWS
    + "step: grad\ngrad: params\nexpect: {collectives: {AllReduce: 1}}",
    "sens as an input": ROWS.replace("32]}", "32], dy: [16, 64]}", 1)
    + "step: grad\ngrad: all\nsens: input\nexpect: {collectives: {AllReduce: 1}}",
    "interleave": SUMS + "interleave: 2\nexpect: {collectives: [{op: AllReduce, count: 2}]}",
    "dataset sink": SUMS + "dataset_sink: true\nexpect: {collectives: {AllReduce: 1}}",
    "dataset sink, some inputs dynamic": """
parallel: {parallel_mode: semi_auto_parallel, device_num: 8, dataset_strategy: data_parallel}
dataset_sink: true
step: train
inputs: {x: [null, 32], even: [{divisor: 16}, 32], fixed: [16, 32]}
params: {w: [32, 64]}
layers:
  rows: {op: Add, args: [x, even], strategy: [[8, 1], [8, 1]]}
  y: {op: MatMul, args: [rows, w], strategy: [[8, 1], [1, 1]]}
expect: {collectives: {AllReduce: 1}}
""",
    # Rank 0 shares its half of the batch with ranks 1 to 3, and so gets the other half from 4.
    "repeat_dim_direct": """
parallel: {parallel_mode: semi_auto_parallel, device_num: 8, dataset_strategy: [[2, 1]]}
repeat_dim_direct: right
inputs: {x: [16, 32]}
layers: {y: {op: ReLU, args: [x], strategy: [[1, 1]]}}
expect: {collectives: [{op: AllGather, ranks: [0, 4]}]}
""",
    "a mesh for each operand": SEMI
    + """
inputs: {x: [16, 32]}
params: {w: [16, 32]}
layers:
  y: {op: Add, args: [x, w], mesh: [{a: 2, b: 4}, {c: 2, d: 4}], layout: [[a, b], [c, d]]}
expect: {slices: {w: [8, 8]}}
""",
    "a sharded cell": PROJECT
    + """
layers:
  out: {cell: project, args: [x], strategy: [[2, 1]], parameter_plan: {w: [1, 4]}}
expect: {slices: {out.w: [32, 16]}}
""",
    "a parameter plan by named axes": PROJECT
    + """
mesh: {dp: 2, mp: 4}
layers:
  out: {cell: project, args: [x], layout: [[dp, null]], parameter_plan: {w: [null, mp]}}
expect: {slices: {out.w: [32, 16]}}
""",
    "reshard": """
parallel: {parallel_mode: auto_parallel, search_mode: sharding_propagation, device_num: 8}
mesh: {dp: 2, mp: 4}
inputs: {x: [16, 32]}
layers:
  placed: {op: Reshard, args: [x], layout: [[dp, mp]]}
  y: {op: ReLU, args: [placed]}
expect: {strategies: {y: [[2, 4]]}}
""",
    # Each of the two micro-batches leaves stage 0 once in each segment.
    "a folded pipeline": """
parallel:
  {parallel_mode: semi_auto_parallel, device_num: 2, pipeline_stages: 2, pipeline_segments: 2}
inputs: {x: [16, 32]}
params: {w0: [32, 32], w1: [32, 32], w2: [32, 32], w3: [32, 32]}
layers:
  a: {op: MatMul, args: [x, w0], stage: 0, segment: 0}
  b: {op: MatMul, args: [a, w1], stage: 1, segment: 0}
  c: {op: MatMul, args: [b, w2], stage: 0, segment: 1}
  d: {op: MatMul, args: [c, w3], stage: 1, segment: 1}
  loss: {op: ReduceMean, args: [d]}
step: train
micro_batches: 2
expect:
  numerics: true
  ranks:
    0:
      slices: {w1: null, w2: [32, 32]}
      collectives: [{op: Send, direction: forward, count: 4}]
""",
    # Without the setting, the search refuses a strategy that leaves devices idle.
    "search": ROWS.replace(
        "semi_auto_parallel", "auto_parallel, search_mode: dynamic_programming"
    ).replace("[[8, 1]", "[[2, 1]")
    + "search: {fully_use_devices: true}\nexpect: {error: fully}",
}


@pytest.mark.parametrize("name", PASSING)
def test_passes(judge, name):
    result = judge(PASSING[name])
    assert result.outcome is Outcome.PASSED, result.problems


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("layers: {y: {fn: ops.sofmax, args: [x]}}", "ops.softmax"),
        ("layers: {y: {fn: ops.softmax, args: [x], attrs: {axes: 0}}}", "axes"),
        ("layers: {y: {fn: ops.tensordump, args: [{text: file}, x]}}", "that only computes"),
        ("layers: {y: {fn: ops.kernel, args: [x]}}", "that only computes"),
        ("layers: {y: {fn: Tensor.asnumpy, args: [x]}}", "that only computes"),
        ("layers: {y: {op: Reshard, args: [x]}}", "takes one `layout`"),
        ("layers: {y: {expr: -x}}\nsearch: {fully_use_device: true}", "fully_use_devices"),
        ("layers: {y: {expr: -x}}\nspeed_up: {pp_1f1b_overlaps: x}", "`pp_1f1b_overlap`"),
        ("layers: {y: {expr: -x}}\nspeed_up: {enable_task_opt: 3}", "enable_task_opt"),
        ("layers: {y: {expr: -x}}\nstep: grad\nsens: input", "a last input"),
    ],
)
def test_a_mistake_is_no_refusal(judge, text, message):
    result = judge(f"inputs: {{x: [4, 4]}}\nexpect: {{error: .}}\n{text}")
    assert result.outcome is Outcome.INVALID
    assert any(message in f"{problem.message} {problem.fix}" for problem in result.problems)
