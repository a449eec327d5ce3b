"""Estimated peaks and step times of MindFormers models, beside the published figures.

A Qwen3 or DeepSeek row takes about a minute. The others are full-size models, and take minutes for
each stage. The configs are taken from clones of the two repositories. The DeepSeek rows run an
older MindFormers from the clone, which needs a Python with MindSpore 2.7.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import yaml
from published_rows import COPIES, DEEPSEEK_CODE, DEEPSEEK_CONFIG, ROWS

import shardcase
from shardcase.verdict.step_time import step_time

MIB = 2**20


def unpack(folder, clones):
    for name, (repository, commit, paths) in COPIES.items():
        (folder / name).mkdir()
        archive = subprocess.check_output(
            ["git", "archive", commit, *paths], cwd=clones[repository]
        )
        subprocess.run(["tar", "x"], input=archive, cwd=folder / name, check=True)
    shutil.copy(folder / DEEPSEEK_CONFIG, folder / DEEPSEEK_CODE)  # beside the code that it names


def compiled(row, folder, python, jobs):
    if row.speed_up is not None:
        switches, config = folder / "speed_up.json", folder / row.config
        switches.write_text(json.dumps(row.speed_up))
        data = yaml.safe_load(config.read_text())
        chip = data["context"].setdefault("ascend_config", {})
        chip["parallel_speed_up_json_path"] = str(switches)
        config.write_text(yaml.safe_dump(data))
    os.environ["PYTHONPATH"] = ""
    if row.needs_old_mindformers:
        os.environ["PYTHONPATH"] = f"{folder}/old{os.pathsep}{folder / DEEPSEEK_CODE}"
    case = {"mindformers": {"config": row.config, "set": row.settings}, "timeout": 36000}
    cases = shardcase.load_text(json.dumps(case), str(folder / "case.yaml"), allow_import=True)
    (result,) = shardcase.run_cases(cases, shardcase.Options(python=python, jobs=jobs, cache=None))
    return result


def comparisons(row, plans, hardware):
    peaks = [plan.memory.at_least / MIB for plan in plans]
    bound = "at least " * any(plan.memory.peak is None for plan in plans)
    if row.measured_mib:
        error = max(peaks) / row.measured_mib - 1
        yield f"{bound}{max(peaks):,.0f} MiB, measured {row.measured_mib:,}: {error:+.1%}"
    for peak, ceiling in zip(peaks, row.ceilings_mib, strict=False):
        yield f"{bound}{peak:,.0f} MiB, ceiling {ceiling:,}: {peak / ceiling:.2f} of it"
    if not row.tokens:
        return
    time = step_time(plans, hardware)
    if time.seconds is None:
        yield f"step time unknown: {time.why_unknown}"
        return
    yield (
        f"{time.seconds:.2f} s ({time.compute:.2f} compute, {time.communication:.2f} communication,"
        f" {time.waiting:.2f} waiting), {row.tokens / time.seconds:,.0f} tokens a second and"
        f" device, peak {bound}{max(peaks) / 1024:.1f} GiB"
    )
    if row.throughput:
        error = time.seconds * row.throughput / row.tokens - 1
        yield f"published {row.throughput:,} tokens a second: the step time is off by {error:+.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="a Python that has MindFormers 1.9")
    parser.add_argument("mindformers", help="a clone of mindspore-ai/mindformers")
    parser.add_argument("mindspore", help="a clone of MindSpore that has release 2.7")
    parser.add_argument("rows", nargs="*", help=f"default: all of {', '.join(ROWS)}")
    parser.add_argument("-j", "--jobs", type=int, default=1, help="stages to compile at a time")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        unpack(Path(folder), vars(args))
        for name in args.rows or ROWS:
            result = compiled(ROWS[name], Path(folder), args.python, args.jobs)
            if not result.plans:
                print(f"{name}: {shardcase.result_text(result)}", flush=True)
                continue
            for line in comparisons(ROWS[name], result.plans, result.case.hardware):
                print(f"{name}: {line}", flush=True)


if __name__ == "__main__":
    main()
