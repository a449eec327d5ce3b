"""10,000 cases in one run: memory stays flat, and no process, descriptor or file is left.

Usage: python benchmarks/soak.py [--quick]
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import psutil
from workload import Spec, specs

MIB = 1 << 20
SAMPLES = 200
CASES_PER_FILE = 20
ABORT = """\
inputs: {x: [4]}
layers:
  y: {import: "aborting:Net", args: [x]}
"""


@dataclass(frozen=True)
class Sample:
    runner_mib: float
    parent_mib: float
    largest_worker_mib: float
    descriptors: int
    processes: int
    temporary_entries: int


# How far a late sample may lie above the early ones. Counts vary with the moment of the look.
SLACK = Sample(8, 2, 40, 8, 2, 12)


def text_of(number: int, case: Spec) -> tuple[str, str]:
    """A case and its outcome. One in 50 is refused, and one in 250 kills its worker."""
    if number % 250 == 125:
        return ABORT, "CRASHED"
    if number % 50 == 0:
        return replace(case, hidden=30, dp=2, mp=4).yaml(), "FAILED"
    return replace(case, hidden=64 + 8 * (number % 500)).yaml(), "PASSED"


def write_cases(count: int, folder: Path) -> Counter[str]:
    folder.mkdir()
    (folder / "aborting.py").write_text("import os\nos.abort()\n")
    cases = [text_of(*pair) for pair in enumerate(specs(count, steps=("forward",)))]
    for start in range(0, count, CASES_PER_FILE):
        texts = [text for text, _ in cases[start : start + CASES_PER_FILE]]
        (folder / f"{start:05}.yaml").write_text("---\n".join(texts))
    return Counter(outcome for _, outcome in cases)


def sample(runner: psutil.Process, temporary: Path) -> Sample:
    [parent] = runner.children()
    workers = parent.children()
    return Sample(
        runner.memory_info().rss / MIB,
        parent.memory_info().rss / MIB,
        max((worker.memory_info().rss for worker in workers), default=0) / MIB,
        runner.num_fds() + parent.num_fds(),
        2 + len(workers),
        sum(1 for _ in temporary.glob("*/*")),
    )


def soak(count: int, folder: Path, temporary: Path) -> tuple[Counter[str], list[Sample]]:
    command = [sys.executable, "-m", "shardcase", "run", "cases", "--allow-import", "-j", "2"]
    env = {**os.environ, "TMPDIR": str(temporary)}
    outcomes: Counter[str] = Counter()
    samples = []
    with psutil.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True) as runner:
        for line in runner.stdout:
            if line.split(" ")[0].isupper() and " cases/" in line:
                outcomes[line.split()[0]] += 1
                if outcomes.total() % (count // SAMPLES) == 0:
                    with contextlib.suppress(psutil.Error, ValueError, OSError):  # it just ended
                        samples.append(sample(runner, temporary))
    return outcomes, samples


def leftovers(folder: Path, temporary: Path) -> list[str]:
    processes = [
        f"process {process.pid}"
        for process in psutil.process_iter(["cmdline"])
        if any(str(temporary) in word for word in process.info["cmdline"] or ())
    ]
    files = [*temporary.iterdir(), *folder.iterdir(), *folder.glob("cases/*/")]
    expected = {"cases", ".shardcase_cache"}
    return processes + [f"file {path}" for path in files if path.name not in expected]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="600 cases")
    count = 600 if parser.parse_args().quick else 10_000
    with tempfile.TemporaryDirectory() as work, tempfile.TemporaryDirectory() as temporary:
        expected = write_cases(count, Path(work, "cases"))
        started = time.perf_counter()
        outcomes, samples = soak(count, Path(work), Path(temporary))
        print(f"{count:,} cases in {time.perf_counter() - started:.0f} s: {dict(outcomes)}\n")
        faults = [f"left behind: {item}" for item in leftovers(Path(work), Path(temporary))]
    if outcomes != expected:
        faults.append(f"the outcomes should be {dict(expected)}")
    fifth = len(samples) // 5
    print("| Largest | In the second fifth | In the last fifth |\n|---|---|---|")
    for name, slack in vars(SLACK).items():
        early = max(getattr(item, name) for item in samples[fifth : 2 * fifth])
        late = max(getattr(item, name) for item in samples[-fifth:])
        print(f"| {name.replace('_', ' ').replace(' mib', ', MiB')} | {early:.0f} | {late:.0f} |")
        if late > early + slack:
            faults.append(f"{name} grew")
    if faults:
        sys.exit("\n".join(faults))
    print("\nNo process or file was left behind.")


if __name__ == "__main__":
    main()
