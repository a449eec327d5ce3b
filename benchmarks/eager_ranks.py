"""What eager ranks cost: a two-layer case against `import mindspore`, and its growth with ranks.

The parent is warm, the numbers are checked, and all limits are the defaults. A time is the median
of its runs. It takes about a minute.
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

from shardcase.case import load_text
from shardcase.run import Options, Session

SCRIPT = Path(__file__).parents[1] / "cases" / "eager" / "mlp.py"
TWO_LAYERS = """
parallel: {{device_num: {ranks}}}
inputs: {{x: [64, 64]}}
params: {{w1: [64, 256], w2: [256, 64]}}
layers:
  up: {{op: MatMul, args: [x, w1]}}
  act: {{op: Tanh, args: [up]}}
  down: {{op: MatMul, args: [act, w2]}}
script: {{file: "{script}", function: forward}}
"""


def case_seconds(session: Session, ranks: int) -> float:
    (case,) = load_text(TWO_LAYERS.format(ranks=ranks, script=SCRIPT), allow_import=True)
    started = time.perf_counter()
    result = session.judge(case)
    if not (result.outcome.good and result.numerics and result.numerics.verified):
        sys.exit(f"on {ranks} ranks the case is {result.outcome}: {result.problems}")
    return time.perf_counter() - started


def import_seconds() -> float:
    """Without the time that Python then takes to end."""
    code = "import time; t = time.perf_counter(); import mindspore; print(time.perf_counter() - t)"
    return float(subprocess.check_output([sys.executable, "-c", code]).split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one run each, on 8 and 64 ranks")
    quick = parser.parse_args().quick
    runs = range(1 if quick else 3)
    importing = statistics.median(import_seconds() for _ in runs)
    print(f"import mindspore: {importing:.2f} s\n")
    print(f"{'ranks':>5} {'case':>8} {'a rank':>8} {'of the import':>14}")
    with Session(Options(jobs=1, cache=None)) as session:
        case_seconds(session, 1)  # starts the workers' parent
        for ranks in (8, 64) if quick else (8, 16, 32, 64):
            seconds = statistics.median(case_seconds(session, ranks) for _ in runs)
            target = "  (at most 1, goal 0.5)" if ranks == 8 else ""
            each = f"{1000 * seconds / ranks:5.0f} ms"
            print(f"{ranks:5} {seconds:6.2f} s {each} {seconds / importing:14.2f}{target}")


if __name__ == "__main__":
    main()
