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
from shardcase.compare.contest import Contest

MIB = 2**20


def unpack(folder, clones):
    for name, (repository, commit, paths) in COPIES.items():
        (folder / name).mkdir()
        archive = subprocess.check_output(
            ["git", "archive", commit, *paths], cwd=clones[repository]
        )
        subprocess.run(["tar", "x"], input=archive, cwd=folder / name, check=True)
    shutil.copy(folder / DEEPSEEK_CONFIG, folder / DEEPSEEK_CODE)  # beside the code that it names
    # TeleChat2 needs this package only to quantise, but MindFormers checks that it is there.
    (folder / "empty").mkdir()
    (folder / "empty/mindspore_gs.py").touch()


def compiled(row, folder, args):
    if row.speed_up is not None:
        switches, config = folder / "speed_up.json", folder / row.config
        switches.write_text(json.dumps(row.speed_up))
        data = yaml.safe_load(config.read_text())
        chip = data["context"].setdefault("ascend_config", {})
        chip["parallel_speed_up_json_path"] = str(switches)
        config.write_text(yaml.safe_dump(data))
    os.environ["PYTHONPATH"] = str(folder / "empty")
    if row.needs_old_mindformers:
        os.environ["PYTHONPATH"] = f"{folder}/old{os.pathsep}{folder / DEEPSEEK_CODE}"
    case = {"mindformers": {"config": row.config, "set": row.settings}, "timeout": 36000}
    cases = shardcase.load_text(json.dumps(case), str(folder / "case.yaml"), allow_import=True)
    options = shardcase.Options(python=args.python, jobs=args.jobs, cache=None)
    with shardcase.Session(options) as session:
        contest = Contest(session, cases, "none" if args.extrapolate else "all")
        contest.run(lambda _progress: None)
    return contest.rows[0]


def peak_lines(row, plans):
    peaks = [plan.memory.at_least / MIB for plan in plans]
    bound = "at least " if plans[peaks.index(max(peaks))].memory.peak is None else ""
    if row.measured_mib:
        error = max(peaks) / row.measured_mib - 1
        yield f"{bound}{max(peaks):,.0f} MiB, measured {row.measured_mib:,}: {error:+.1%}"
    for peak, ceiling in zip(peaks, row.ceilings_mib, strict=False):
        yield f"{bound}{peak:,.0f} MiB, ceiling {ceiling:,}: {peak / ceiling:.2f} of it"


def time_lines(row, time):
    if time.seconds is None:
        yield f"step time unknown: {time.why_unknown}"
        return
    yield (
        f"{time.seconds:.2f} s ({time.compute:.2f} compute, {time.communication:.2f} communication,"
        f" {time.waiting:.2f} waiting), {row.tokens / time.seconds:,.0f} tokens a second and device"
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
    parser.add_argument(
        "--extrapolate", action="store_true", help="time deep models from two shallow compiles"
    )
    args = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as folder:
        unpack(Path(folder), vars(args))
        for name in args.rows or ROWS:
            row = ROWS[name]
            found = compiled(row, Path(folder), args)
            if not found.compiled:
                lines = [shardcase.result_text(found.result)]
            elif row.tokens:
                lines = time_lines(row, found.time)
            else:
                lines = peak_lines(row, found.result.plans)
            for line in lines:
                print(
                    f"{name}{' (extrapolated)' if found.extrapolated else ''}: {line}", flush=True
                )


if __name__ == "__main__":
    main()
