"""What checking the numbers costs, against compiling the same ranks one by one.

The compiles run in one fresh worker. The check is the whole case on two workers, as `shardcase run
-j 2` runs it. The two take turns, and a time is the median of its runs, by the clock.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

from shardcase.case import load, load_text
from shardcase.case.case import Case
from shardcase.protocol.answers import Compiled
from shardcase.protocol.jobs import CompileJob
from shardcase.run import Options, Session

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


def measure(
    one_worker: Session, two_workers: Session, case: Case, runs: int
) -> tuple[float, float]:
    """Seconds to compile every rank, and to check the numbers, compiles included."""
    compiles = CompileJob(case.program, tuple(range(case.program.device_num)))
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        compiled = one_worker.ask(compiles, alone=True).answer
        middle = time.perf_counter()
        result = two_workers.judge(case)
        times.append((middle - start, time.perf_counter() - middle))
        if not isinstance(compiled, Compiled):
            sys.exit(f"{case.id} did not compile: {compiled}")
        if not (result.numerics and result.numerics.verified):
            sys.exit(f"{case.id} was not verified: {result.problems}")
    compiling, checking = map(statistics.median, zip(*times, strict=True))
    return compiling, checking


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one run each, and up to 16 ranks")
    quick = parser.parse_args().quick
    (block,) = load([BLOCK])
    # A session with two workers would spread the ranks of the baseline over both.
    with Session(Options(jobs=1, cache=None)) as one, Session(Options(jobs=2, cache=None)) as two:
        measure(one, two, two_layers(2), 1)  # starts the workers' parents
        print(f"{'8 devices':32} {'compiles':>9} {'numerics':>9} {'ratio':>6}")
        for name, case, runs, target in (
            ("two layers, forward", two_layers(8), 5, 2.5),
            ("transformer block, training", block, 5, 0.7),
        ):
            compiling, checking = measure(one, two, case, 1 if quick else runs)
            ratio = f"{checking / compiling:6.2f}  (at most {target})"
            print(f"{name:32} {compiling:7.2f} s {checking:7.2f} s {ratio}")
        print(f"\n{'two layers, forward':32} {'compiles':>9} {'numerics':>9} {'per rank':>9}")
        for devices in (16,) if quick else (16, 32, 64):
            compiling, checking = measure(one, two, two_layers(devices), 1)
            each = f"{1000 * checking / devices:6.1f} ms"
            print(f"{f'{devices} devices':32} {compiling:7.2f} s {checking:7.2f} s {each}")


if __name__ == "__main__":
    main()
