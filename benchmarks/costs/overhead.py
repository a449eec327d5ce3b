"""The CPU time of the estimate, as a share of the compile that it reads. It takes about 30 seconds.

The time for each node of the step shows whether it is linear.
"""

import multiprocessing
import os
import tempfile
import time
from unittest import mock

import shardcase
from shardcase.graph.calls import executions

NET = """
parallel: {parallel_mode: semi_auto_parallel, device_num: 8, pipeline_stages: $stages}
inputs: {x: [1024, 64]}
cells:
  block:
    inputs: [x]
    params: {w1: [64, 256], w2: [256, 64]}
    layers:
      up: {op: MatMul, args: [x, w1], strategy: [[2, 1], [1, 2]]}
      act: {op: GeLU, args: [up], strategy: [[2, 2]]}
      down: {op: MatMul, args: [act, w2], strategy: [[2, 2], [2, 1]]}
cases:
  forward:
    vars: {stages: 1}
    layers: {blocks: {cell: block, args: [x]}}
  train:
    vars: {stages: 1}
    matrix: {blocks: [1, 8, 32]}
    layers: {blocks: {cell: block, args: [x], repeat: $blocks}}
    step: train
  pipeline:
    vars: {stages: 2}
    matrix: {micro_batches: [4, 16, 32]}
    layers: {blocks: {cell: block, args: [x], repeat: 8, stage: {chunks: 1}}}
    step: train
    micro_batches: $micro_batches
    lazy_inline: true
"""


def measure(program):
    from shardcase.engine.plan import read_plan
    from shardcase.engine.plan.observe import compile_subject
    from shardcase.engine.subjects.layers.as_subject import build_for_rank

    estimate, spent = read_plan.with_costs, []

    def timed(*arguments):
        started = time.process_time()
        plan = estimate(*arguments)
        spent.append(time.process_time() - started)
        return plan

    started = time.process_time()
    with mock.patch.object(read_plan, "with_costs", timed):
        compiled = compile_subject(build_for_rank(program, 0))
    rest = time.process_time() - started - spent[0]
    assert compiled.plan.memory.peak
    return sum(1 for _ in executions(compiled.model)), spent[0], rest


def main():
    os.environ["GLOG_v"] = "3"  # noqa: SIM112
    from shardcase.engine.process.parent import _load_mindspore

    _load_mindspore()  # as a worker has it, with the patches that save time
    cases = shardcase.load_text(NET)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            results = pool.imap(measure, [case.program for case in cases])
            for case, (nodes, estimate, rest) in zip(cases, results, strict=True):
                print(
                    f"{case.id.partition('::')[2]}: {nodes:,} nodes run, {estimate * 1e3:.1f} ms"
                    f" ({estimate / nodes * 1e6:.0f} us each), "
                    f"{estimate / rest:.1%} of {rest:.2f} s",
                    flush=True,
                )


if __name__ == "__main__":
    main()
