"""Our own share of a compile, at 1,000 and 10,000 layers: it must grow linearly.

Times building the Cells, reading the plan and judging it, without MindSpore's compile between them.
Memory is how much the process grows in those parts. benchmarks/loading.py covers the loader.
"""

import argparse
import functools
import os
import tempfile
import time
from collections import Counter

import psutil

from shardcase.case import load_text
from shardcase.engine.plan import observe
from shardcase.engine.process import compile_job
from shardcase.engine.virtual import devices
from shardcase.protocol.answers import Reply
from shardcase.protocol.jobs import CompileJob
from shardcase.verdict.judging import Rules, judge

OURS = ((compile_job, "build_for_rank"), (observe, "read_compile"))
CASE = """
parallel: {parallel_mode: semi_auto_parallel, device_num: 8}
inputs: {x: [8, 8]}
cells:
  block:
    inputs: [x]
    params: {w: [8, 8]}
    layers:
      sum: {op: MatMul, args: [x, w], strategy: [[4, 2], [2, 1]]}
      act: {op: Tanh, args: [sum], strategy: [[4, 1]]}
layers:
  blocks: {cell: block, args: [x], repeat: %d}
expect:
  slices: {blocks.*.w: [4, 8]}
  collectives: [{op: AllReduce, count: %d}]
"""
spent: Counter[str] = Counter()


def counted(function):
    @functools.wraps(function, updated=())
    def call(*args, **keywords):
        process = psutil.Process()
        seconds, memory = time.process_time(), process.memory_info().rss
        try:
            return function(*args, **keywords)
        finally:
            spent["seconds"] += time.process_time() - seconds
            spent["megabytes"] += (process.memory_info().rss - memory) / 1e6

    return call


def measure(layers: int) -> tuple[float, float, float]:
    (case,) = load_text(CASE % (layers // 2, layers // 2))
    spent.clear()
    started = time.process_time()
    reply = Reply(compile_job.run(CompileJob(case.program, case.ranks)))
    result = counted(judge)(case, lambda _: reply, Rules("2.10.0"))
    assert result.outcome == "passed", result.problems
    return spent["seconds"], spent["megabytes"], time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="100 and 1,000 layers")
    small = 100 if parser.parse_args().quick else 1000
    devices.attach()
    for module, name in OURS:
        setattr(module, name, counted(getattr(module, name)))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        measure(10)  # the first compile in a process pays for all later ones
        rows = {layers: measure(layers) for layers in (small, 10 * small)}
    print(f"{'layers':>8} {'ours, s':>8} {'ours, MB':>9} {'with MindSpore, s':>18}")
    for layers, (seconds, megabytes, whole) in rows.items():
        print(f"{layers:8} {seconds:8.2f} {megabytes:9.0f} {whole:18.1f}")
    first, second = rows.values()
    ratios = [large / max(little, 1e-9) for little, large in zip(first, second, strict=True)]
    print(f"{'ratio':>8} {ratios[0]:8.1f} {ratios[1]:9.1f} {ratios[2]:18.1f}")


if __name__ == "__main__":
    main()
