"""A 70-billion-parameter training step as a case, against the same net written by hand.

Both run as whole commands, one after the other. Memory is the peak of the proportional set
sizes of all their processes, added up.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

FOLDER = Path(__file__).parent / "scale"


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    output: str


def measure(command: list[str], folder: str) -> Cost:
    started, peak = time.perf_counter(), 0
    with psutil.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
            time.sleep(0.1)
        output = process.stdout.read()
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{output}")
    return Cost(time.perf_counter() - started, peak / 1e6, output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="8 blocks in place of 80")
    blocks = 8 if parser.parse_args().quick else 80
    with tempfile.TemporaryDirectory() as folder:
        text = (FOLDER / "llama-70b.yaml").read_text().replace("blocks: 80", f"blocks: {blocks}")
        Path(folder, "case.yaml").write_text(text)
        hand = measure([sys.executable, str(FOLDER / "by_hand.py"), str(blocks)], folder)
        run = ["run", "case.yaml", "--no-cache", "--json", "report.json"]
        case = measure([sys.executable, "-m", "shardcase", *run], folder)
        (plan,) = json.loads(Path(folder, "report.json").read_text())["cases"][0]["plans"]
    reductions = sum(collective["op"] == "AllReduce" for collective in plan["collectives"])
    if reductions != int(hand.output):
        sys.exit(f"the nets differ: {reductions} AllReduces against {hand.output.strip()} by hand")
    print(f"{blocks} blocks, {reductions} AllReduces in both")
    for name, cost in (("by hand", hand), ("as a case", case)):
        print(f"{name:10} {cost.seconds:6.1f} s {cost.megabytes:7.0f} MB")
    time_ratio, memory_ratio = case.seconds / hand.seconds, case.megabytes / hand.megabytes
    print(f"{'ratio':10} {time_ratio:6.2f}   {memory_ratio:7.2f}    (at most 1.2)")


if __name__ == "__main__":
    main()
