"""What checking the numbers costs, against compiling the same ranks one by one.

The compiles run in one fresh worker. The check is the whole case on two workers, as `shardcase run
-j 2` runs it. It can't be faster than the bare compiles on two workers, so they are timed too. The
three take turns, and a time is the median of its runs, by the clock.
"""

import argparse
import statistics
import sys
import time
from itertools import pairwise
from pathlib import Path

from shardcase.case import load, load_text
from shardcase.case.case import Case
from shardcase.protocol.answers import Compiled
from shardcase.protocol.jobs import CompileJob
from shardcase.run import Options, Session

RUNS = 9
BLOCK = f"{Path(__file__).parents[1]}/cases/models/llama-block.yaml::tensor"
TWO_LAYERS = """
vars: {{n: {devices}}}
parallel: {{parallel_mode: semi_auto_parallel, device_num: $n}}
inputs: {{x: [64, 64]}}
params: {{w1: [64, 256], w2: [256, 64]}}
layers:
  up: {{op: MatMul, args: [x, w1], strategy: [[1, 1], [1, $n]]}}
  down: {{op: MatMul, args: [up, w2], strategy: [[1, $n], [$n, 1]]}}
expect: {{numerics: true}}
"""


def two_layers(devices: int) -> Case:
    return load_text(TWO_LAYERS.format(devices=devices))[0]


def measure(one: Session, two: Session, case: Case, runs: int) -> list[float]:
    """Seconds to compile all ranks on one worker and on two, and to check the numbers on two."""
    compiles = CompileJob(case.program, tuple(range(case.program.device_num)))
    times = []
    for _ in range(runs):
        clock = [time.perf_counter()]
        for session in (one, two):  # a session spreads the ranks over its idle workers
            if not isinstance(answer := session.ask(compiles, alone=True).answer, Compiled):
                sys.exit(f"{case.id} did not compile: {answer}")
            clock.append(time.perf_counter())
        result = two.judge(case)
        clock.append(time.perf_counter())
        if not (result.numerics and result.numerics.verified):
            sys.exit(f"{case.id} was not verified: {result.problems}")
        times.append([end - start for start, end in pairwise(clock)])
    return [statistics.median(column) for column in zip(*times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one run each, and up to 16 ranks")
    quick = parser.parse_args().quick
    (block,) = load([BLOCK])
    with Session(Options(jobs=1, cache=None)) as one, Session(Options(jobs=2, cache=None)) as two:
        measure(one, two, two_layers(2), 1)  # starts the workers' parents
        print(f"{'8 devices':28} {'one by one':>10} {'on two':>8} {'numerics':>8} {'ratio':>6}")
        for name, case, target in (
            ("two layers, forward", two_layers(8), 2.5),
            ("transformer block, training", block, 0.7),
        ):
            serial, parallel, checking = measure(one, two, case, 1 if quick else RUNS)
            ratio = f"{checking / serial:6.2f}  (at most {target})"
            print(f"{name:28} {serial:8.2f} s {parallel:6.2f} s {checking:6.2f} s {ratio}")
        print("\nTwo layers, for each rank:")
        for devices in (16,) if quick else (16, 32, 64):
            *_, checking = measure(one, two, two_layers(devices), 1)
            print(f"{devices} devices: {1000 * checking / devices:.0f} ms")


if __name__ == "__main__":
    main()
