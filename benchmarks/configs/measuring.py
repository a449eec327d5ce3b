"""What the benchmarks of MindFormers configs share."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

QWEN3 = "configs/qwen3/pretrain_qwen3_32b_4k.yaml"
MODEL = "model.model_config"


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    gigabytes: float
    """The peak resident memory of the largest process."""
    status: int


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("python", help="a Python that has MindFormers and its configs")
    return parser


def copy_configs(python, folder):
    """The wheel puts its configs beside its package."""
    ask = "import sysconfig; print(sysconfig.get_path('purelib'))"
    packages = subprocess.check_output([python, "-c", ask], text=True).strip()
    shutil.copytree(Path(packages, "configs"), Path(folder, "configs"), dirs_exist_ok=True)


def cut_to(layers):
    return {f"{MODEL}.num_hidden_layers": layers, f"{MODEL}.offset": 0}


def timed(command, folder):
    """It counts the command's workers too."""
    started = time.perf_counter()
    with Path(folder, "output.txt").open("w") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=subprocess.STDOUT)
        _, status, used = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    cpu, memory = used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e9
    return Usage(time.perf_counter() - started, cpu, memory, process.returncode)


def shardcase(command, python, folder, case, *flags):
    """Runs a command on one case file. Returns what it used, and its JSON."""
    Path(folder, "case.yaml").write_text(json.dumps(case))
    report = Path(folder, "report.json")
    report.unlink(missing_ok=True)
    words = [command, "case.yaml", "--allow-import", "--python", python, "--json", report, *flags]
    usage = timed([sys.executable, "-m", "shardcase", *map(str, words)], folder)
    if not report.exists():
        sys.exit(Path(folder, "output.txt").read_text())
    return usage, json.loads(report.read_text())
