"""`shardcase compare` over 12 layouts of Qwen3-32B, against compiling each in full.

All in full take about two CPU hours. Without --all, the baseline is worked out from the CPU time
that a rank of the winner takes, and is called an estimate.
"""

import re
import tempfile
from pathlib import Path

import yaml
from measuring import arguments, copy_configs, shardcase

LAYOUTS = yaml.safe_load(Path(__file__).with_name("layouts.yaml").read_text())


def stages(case_id):
    return int(re.search(r"pp=(\d+)", case_id)[1])


def main():
    parser = arguments(__doc__)
    parser.add_argument("--all", action="store_true", help="compile every layout in full")
    parser.add_argument("--folder", help="a new folder, in which the cache is kept afterwards")
    parser.add_argument("-j", "--jobs", default="1")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.folder or scratch
        copy_configs(args.python, folder)

        def compare(in_full):
            flags = ("--in-full", in_full, "-j", args.jobs, "--timeout", 36000)
            usage, report = shardcase("compare", args.python, folder, LAYOUTS, *flags)
            print(f"--in-full {in_full}: {usage.cpu_seconds:.0f} CPU s", flush=True)
            return usage.cpu_seconds, {row["id"]: row for row in report["ranking"]}

        # Through the cache, each run pays only for the compiles that the earlier ones lacked.
        shallow_seconds, shallow = compare("none")
        winner_seconds, confirmed = compare("winner")
        rest_seconds, full = compare("all") if args.all else (0, {})
    full |= {name: row for name, row in confirmed.items() if "shortlisted_as" in row}
    for name, row in full.items():
        guess = shallow[name]
        if row.get("peak") and guess.get("peak"):
            times = [each["estimated_step_time"]["seconds"] for each in (guess, row)]
            print(
                f"{name}: peak {row['peak'] / 2**30:.1f} GiB, extrapolated"
                f" {guess['peak'] / row['peak'] - 1:+.2%}; step {times[1]:.2f} s, extrapolated"
                f" {times[0] / times[1] - 1:+.2%}"
            )
        else:
            print(f"{name}: NO PEAK ({row['standing']}; shortlisted as {guess['standing']})")
    ranks, all_ranks = sum(map(stages, full)), sum(map(stages, shallow))
    baseline = (winner_seconds + rest_seconds) * all_ranks / ranks
    how = "measured" if ranks == all_ranks else f"estimated from {ranks} of {all_ranks} ranks"
    seconds = shallow_seconds + winner_seconds
    print(f"compare: {seconds:.0f} CPU s; each in full: {baseline:.0f} CPU s ({how})")
    print(f"{baseline / seconds:.1f} times faster")


if __name__ == "__main__":
    main()
