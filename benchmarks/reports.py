"""How the reports grow with the number of cases, and how long Chromium takes to show the page.

One real training case is compiled, and copied with another plan for each copy, so that the page
can share nothing between them. Times are CPU seconds, but Chromium's are wall seconds.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CASE = """\
parallel: {parallel_mode: semi_auto_parallel, device_num: 8}
step: train
inputs: {x: [16, 32]}
params: {w1: [32, 128], w2: [128, 32]}
layers:
  up: {op: MatMul, args: [x, w1], strategy: [[2, 1], [1, 4]]}
  act: {op: GeLU, args: [up], strategy: [[8, 1]]}
  down: {op: MatMul, args: [act, w2], strategy: [[2, 2], [2, 1]]}
"""
OFFLINE = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync"
)


def shardcase(folder: Path, *arguments: str) -> float:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    command = [sys.executable, "-m", "shardcase", *arguments]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return spent() - before


def screenshot(folder: Path) -> float:
    """From the start of the browser until it has drawn the first case."""
    if not (chromium := shutil.which("chromium")):
        return float("nan")
    flags = [*OFFLINE.split(), f"--user-data-dir={tempfile.mkdtemp(dir=folder)}"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    started = time.monotonic()
    command = [chromium, *flags, "--screenshot", (folder / "many.html").as_uri()]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the cases")
    most = 1000 if parser.parse_args().quick else 10_000
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "mlp.yaml").write_text(CASE)
        shardcase(folder, "run", "mlp.yaml", "--no-cache", "--json", "one.json")
        report = json.loads((folder / "one.json").read_text())
        (case,) = report["cases"]
        (plan,) = case["plans"]
        print("| Cases | merge --json | --junit | --html | Page | Chromium |")
        print("|--:|--:|--:|--:|--:|--:|")
        for count in (1, most // 10, most):
            report["cases"] = [
                {**case, "id": f"mlp.yaml[n={n}]", "plans": [{**plan, "param_bytes": n}]}
                for n in range(count)
            ]
            (folder / "in.json").write_text(json.dumps(report))
            kinds = ("json", "junit", "html")
            seconds = [shardcase(folder, "merge", "in.json", f"--{x}", f"many.{x}") for x in kinds]
            megabytes = (folder / "many.html").stat().st_size / 1e6
            shown = min(screenshot(folder) for _ in range(3))
            cells = [f"{count:,}", *(f"{x:.1f} s" for x in seconds), f"{megabytes:.2f} MB"]
            print(f"| {' | '.join(cells)} | {shown:.1f} s |", flush=True)


if __name__ == "__main__":
    main()
