"""The same 100 cases as YAML and as hand-written pytest tests, side by side. See docs/speed.md.

Usage: python benchmarks/speed.py [--quick] [--repeat N]

One round takes about three minutes on 2 cores.
"""

import argparse
import compileall
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from workload import STEPS, Spec, specs

HERE = Path(__file__).parent.resolve()
SHARDCASE = [str(Path(sys.executable).with_name("shardcase"))]
SAVES_PER_STEP = 3


@dataclass(frozen=True, order=True)
class Timing:
    wall: float
    cpu: float = 0.0


def timed(command: list[str], folder: Path, **variables: str) -> Timing:
    def cpu() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    env = {**os.environ, **variables}
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # or pytest would rewrite its tests at each start
    cpu_before, started = cpu(), time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    timing = Timing(time.perf_counter() - started, cpu() - cpu_before)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command[:6])} ... failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return timing


def pytest(cases: list[Spec], folder: Path, *flags: str, **variables: str) -> Timing:
    """With no plugin but the one that it needs, so that none slows the baseline down."""
    tests = [f"{HERE}/handwritten/test_nets.py::test_net[{case.name}]" for case in cases]
    plugins = ["-p", "no:cacheprovider", *(["-p", "xdist"] if flags else [])]
    command = [sys.executable, "-m", "pytest", "-q", *plugins, *flags, *tests]
    quiet = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "GLOG_v": "3", "PYTHONPATH": str(HERE)}
    return timed(command, folder, **quiet, **variables)


def write_cases(cases: list[Spec], folder: Path) -> str:
    folder.mkdir()
    for case in cases:
        case.write(folder)
    return folder.name


def check_identical_plans(cases: list[Spec], folder: Path) -> None:
    """Untimed, because reading the final graph would slow the baseline down."""
    plans = folder / "plans"
    plans.mkdir()
    pytest(cases, folder, "-n", "2", PLANS_FOLDER=str(plans))
    timed([*SHARDCASE, "run", "cases", "--json", "report.json"], folder)
    report = json.loads((folder / "report.json").read_text())["cases"]
    if len(report) != len(cases) or not all(entry["cached"] for entry in report):
        sys.exit("the report is not that of the timed run")
    for entry in report:
        [plan] = entry["plans"]
        ours = {
            "strategies": sorted(plan["strategies"].values()),
            "slices": plan["slices"],
            "collectives": sorted([c["op"], c["ranks"], c["shape"]] for c in plan["collectives"]),
        }
        theirs = json.loads((plans / f"{Path(entry['file']).stem}.json").read_text())
        if ours != theirs:
            sys.exit(f"{entry['id']} has another plan than its test:\n{ours}\n{theirs}")


def save_to_verdict(cases: list[Spec], folder: Path) -> Timing:
    """The mean over the cases of their median. Each save makes a case that no cache has."""
    name = write_cases(cases, folder / "watched")
    command = [*SHARDCASE, "run", "--watch", name]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=folder, text=True, **output) as watcher:

        def wait_for(*words: str) -> None:
            assert watcher.stdout
            if not any(all(word in line for word in words) for line in watcher.stdout):
                sys.exit(f"--watch ended before it printed {words}")

        def save(case: Spec) -> float:
            wait_for("Watching")
            time.sleep(0.3)
            started = time.perf_counter()
            case.write(folder / name)
            wait_for("PASSED", case.name)
            return time.perf_counter() - started

        medians = [
            statistics.median(
                save(replace(case, hidden=case.hidden + 8 * (edit + 1)))
                for edit in range(SAVES_PER_STEP)
            )
            for case in cases
        ]
        watcher.terminate()
    return Timing(statistics.mean(medians))


def measure(count: int, checked: int, repeat: int, folder: Path) -> list[tuple]:
    cases = specs(count)
    write_cases(cases, folder / "cases")
    many = write_cases(specs(checked), folder / "many")
    run = [*SHARDCASE, "run", "cases", "-j", "2"]
    import_only = [sys.executable, "-c", "import os, mindspore; os._exit(0)"]
    import_click = [sys.executable, "-c", "import click"]
    # Both sides start as an installed wheel does: with bytecode, and in the page cache.
    compileall.compile_dir(Path(find_spec("shardcase").origin).parent, quiet=2)
    timed(import_only, folder)
    rounds = [
        (
            pytest(cases, folder),
            pytest(cases, folder, "-n", "2"),
            timed([*run, "--cache-dir", f"cache-{number}"], folder),
        )
        for number in range(repeat)
    ]
    serial, parallel, cold = map(min, zip(*rounds, strict=True))
    (folder / "cache-0").rename(folder / ".shardcase_cache")
    again = min(timed(run, folder) for _ in range(3))
    starts = [
        (timed(import_click, folder), timed([*SHARDCASE, "--help"], folder)) for _ in range(10)
    ]
    click, help_ = map(min, zip(*starts, strict=True))
    check = min(timed([*SHARDCASE, "check", many], folder) for _ in range(3))
    bare_import = min(timed(import_only, folder) for _ in range(3))
    one_of_each = cases[: len(STEPS)]
    fresh = Timing(statistics.mean(pytest([case], folder).wall for case in one_of_each))
    watch = save_to_verdict(one_of_each, folder)
    check_identical_plans(cases, folder)
    return [
        ("Cold run against `pytest`", serial, cold, 2.5, 4),
        ("Cold run against `pytest -n 2`", parallel, cold, 1.6, 2.5),
        ("Unchanged re-run against `pytest`", serial, again, 60, 150),
        ("`--help` against `import click`", click, help_, 1 / 2, 1 / 1.3),
        (f"`check` on {checked:,} cases against `import mindspore`", bare_import, check, 1, 2),
        ("`--watch`, save to verdict, against a fresh `pytest`", fresh, watch, 5, 10),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="6 cases: only shows that it works")
    parser.add_argument("--repeat", type=int, default=1, help="rounds of the long runs")
    arguments = parser.parse_args()
    count, checked, repeat = (6, 50, 1) if arguments.quick else (100, 1000, arguments.repeat)
    with tempfile.TemporaryDirectory() as folder:
        rows = measure(count, checked, repeat, Path(folder))
    print(f"{count} cases, {len(os.sched_getaffinity(0))} cores; all plans are identical.\n")
    print("| Measure | Baseline | shardcase | Times faster | In CPU time | Must reach | Goal |")
    print("|---|---|---|---|---|---|---|")
    for name, theirs, ours, must, goal in rows:
        in_cpu = f"{theirs.cpu / ours.cpu:.3g}" if ours.cpu else ""
        times = f"{theirs.wall:.3g} s | {ours.wall:.3g} s | {theirs.wall / ours.wall:.3g}"
        print(f"| {name} | {times} | {in_cpu} | {must:.3g} | {goal:.3g} |")
    missed = [name for name, theirs, ours, must, _ in rows if theirs.wall / ours.wall < must]
    if missed and not arguments.quick:
        sys.exit(f"Too slow: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
