"""How loading grows with layers and cases, how quickly limits refuse, and what `check` costs.

Each measure runs in a process of its own. Times are CPU seconds, the least of several runs.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

HEAD = """\
parallel: {parallel_mode: semi_auto_parallel, device_num: 8}
inputs:
  x: [16, 32]
"""
MLP = (
    HEAD
    + """\
params:
  w1: [32, WIDTH]
  w2: [WIDTH, 32]
layers:
  up: {op: MatMul, args: [x, w1], strategy: [[1, 1], [1, 8]]}
  act: {op: GeLU, args: [up], strategy: [[1, 8]]}
  down: {op: MatMul, args: [act, w2], strategy: [[1, 8], [8, 1]]}
expect:
  strategies: {act: [[1, 8]]}
  collectives: {AllReduce: 1}
"""
)


def layers(count: int) -> str:
    operands = ["x", *(f"a{i}" for i in range(count))]
    chain = [
        f"  a{i}: {{op: ReLU, args: [{operands[i]}], strategy: [[1, 8]]}}\n" for i in range(count)
    ]
    return f"{HEAD}layers:\n{''.join(chain)}"


def matrix(count: int) -> str:
    axes = f"matrix: {{a: {list(range(1, count // 100 + 1))}, b: {list(range(1, 101))}}}\n"
    return MLP.replace("WIDTH", "8*$a*$b") + axes


def named_cases(count: int) -> str:
    entries = "".join(f"  c{i}: {{vars: {{n: {i + 1}}}}}\n" for i in range(count))
    return MLP.replace("WIDTH", "8*$n") + f"cases:\n{entries}"


def measure_load(file: str) -> None:
    """In the child: prints what loading the file adds to a process that has loaded one case."""
    from shardcase.case import Case, load, load_text

    load_text(MLP.replace("WIDTH", "8"))
    memory, started = peak_megabytes(), time.process_time()
    valid = sum(isinstance(case, Case) for case in load([file]))
    print(json.dumps([valid, time.process_time() - started, peak_megabytes() - memory]))


def peak_megabytes() -> float:
    """Not getrusage: its peak starts at that of the parent."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def load_cost(text: str, folder: Path, valid: int, runs: int) -> tuple[float, float]:
    file = folder / "case.yaml"
    file.write_text(text, encoding="utf-8")
    command = [sys.executable, __file__, "--measure", str(file)]
    found = [json.loads(subprocess.check_output(command)) for _ in range(runs)]
    assert all(count == valid for count, _, _ in found), found
    return min(seconds for _, seconds, _ in found), min(memory for _, _, memory in found)


def command_cost(arguments: list[str], runs: int) -> tuple[float, float]:
    """CPU and wall seconds."""

    def once() -> tuple[float, float]:
        cpu, wall = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.monotonic()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu, time.monotonic() - wall

    cpus, walls = zip(*(once() for _ in range(runs)), strict=True)
    return min(cpus), min(walls)


def growth(folder: Path, scale: int, runs: int) -> None:
    print("| Loading | Seconds at 1x | at 10x | Ratio | MB at 1x | at 10x |")
    print("|---|--:|--:|--:|--:|--:|")
    shapes: list[tuple[str, Callable[[int], str], int]] = [
        ("layers", layers, 1000),
        ("cases of a matrix", matrix, 10_000 // scale),
        ("entries of `cases`", named_cases, 10_000 // scale),
    ]
    for name, make, size in shapes:
        (small, less), (large, more) = (
            load_cost(make(count), folder, *((1, runs) if make is layers else (count, 1)))
            for count in (size, 10 * size)
        )
        figures = f"{small:.2f} | {large:.2f} | {large / small:.1f} | {less:.0f} | {more:.0f}"
        print(f"| {size:,} and {10 * size:,} {name} | {figures} |", flush=True)


def refusals(folder: Path) -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from case.oversized import OVERSIZED

    seconds = {name: load_cost(make(), folder, 0, 1)[0] for name, make in OVERSIZED.items()}
    slowest = sorted(seconds, key=seconds.__getitem__, reverse=True)[:3]
    shown = ", ".join(f"{name} {seconds[name]:.2f} s" for name in slowest)
    print(f"\nSlowest of {len(seconds)} refusals beyond a limit: {shown}\n", flush=True)


def check(folder: Path, runs: int) -> None:
    (folder / "files").mkdir()
    for index in range(1000):
        (folder / f"files/{index}.yaml").write_text(MLP.replace("WIDTH", str(8 * index + 8)))
    (folder / "matrix.yaml").write_text(matrix(1000))
    base = command_cost(["-c", "import mindspore"], runs)
    print("| Command | CPU seconds | Ratio | Wall seconds | Ratio |\n|---|--:|--:|--:|--:|")
    print(f"| `import mindspore` | {base[0]:.2f} | 1 | {base[1]:.2f} | 1 |")
    for name, path in (("1,000 files", "files"), ("a matrix of 1,000", "matrix.yaml")):
        cpu, wall = command_cost(["-m", "shardcase", "check", str(folder / path)], runs)
        figures = f"{cpu:.2f} | {cpu / base[0]:.2f} | {wall:.2f} | {wall / base[1]:.2f}"
        print(f"| `check` on {name} | {figures} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the cases, and one run")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        measure_load(options.measure)
        return
    scale, runs = (10, 1) if options.quick else (1, 3)
    with tempfile.TemporaryDirectory() as name:
        growth(Path(name), scale, runs)
        refusals(Path(name))
        check(Path(name), runs)


if __name__ == "__main__":
    main()
