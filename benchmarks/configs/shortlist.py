"""`shardcase compare` over 12 layouts of Qwen3-32B, against compiling each in full.

All in full take about two CPU hours. Without --all, the winner is compiled in full, and one rank
for each other number of stages. The baseline is then worked out from their CPU times, and is
called an estimate.
"""

import re
import tempfile
from pathlib import Path

import yaml
from measuring import arguments, copy_configs, shardcase

LAYOUTS = yaml.safe_load(Path(__file__).with_name("layouts.yaml").read_text())
PATIENT = ("--timeout", 36000)


def layout_of(row):
    return {key: int(value) for key, value in re.findall(r"(\w+)=(\d+)", row["id"])}


def stages(row):
    return layout_of(row)["pp"]


def compare(args, folder, in_full):
    """Through the cache, each run pays only for the compiles that the earlier ones lacked."""
    flags = ("--in-full", in_full, "-j", args.jobs, *PATIENT)
    usage, report = shardcase("compare", args.python, folder, LAYOUTS, *flags)
    print(f"--in-full {in_full}: {usage.cpu_seconds:.0f} CPU s", flush=True)
    return usage.cpu_seconds, report["ranking"]


def error(guess, peak):
    return f"peak {peak / 2**30:.1f} GiB, extrapolated {guess['peak'] / peak - 1:+.2%}"


def print_errors(shallow, full):
    guesses = {row["id"]: row for row in shallow}
    for row in full:
        guess = guesses[row["id"]]
        if row.get("peak") and guess.get("peak"):
            guessed, seconds = (each["estimated_step_time"]["seconds"] for each in (guess, row))
            step = f"step {seconds:.2f} s, extrapolated {guessed / seconds - 1:+.2%}"
            print(f"{row['id']}: {error(guess, row['peak'])}; {step}", flush=True)
        else:
            print(f"{row['id']}: NO PEAK ({row['standing']}; shortlisted as {guess['standing']})")


def one_rank_in_full(args, folder, guess):
    """Checks the rank that has the extrapolated peak, and returns the CPU time."""
    matrix = {key: [value] for key, value in layout_of(guess).items()}
    case = LAYOUTS | {"matrix": matrix, "parallel": {"global_rank": guess["rank"]}}
    usage, report = shardcase("run", args.python, folder, case, "--no-cache", *PATIENT)
    [plan] = report["cases"][0]["plans"]
    found = error(guess, plan["memory"]["peak"])
    print(f"{guess['id']}, rank {plan['rank']}: {found}; {usage.cpu_seconds:.0f} CPU s", flush=True)
    return usage.cpu_seconds


def estimated_baseline(args, folder, shallow, winners, winner_seconds):
    """Ranks of layouts with equally many stages are taken to cost the same."""
    a_rank = {}
    if len(counts := set(map(stages, winners))) == 1:
        a_rank[counts.pop()] = winner_seconds / sum(map(stages, winners))
    for guess in sorted(shallow, key=lambda row: -row["peak"]):  # those nearest to the limit
        if stages(guess) not in a_rank:
            a_rank[stages(guess)] = one_rank_in_full(args, folder, guess)
    return sum(stages(row) * a_rank[stages(row)] for row in shallow)


def main():
    parser = arguments(__doc__)
    parser.add_argument("--all", action="store_true", help="compile every layout in full")
    parser.add_argument("--folder", help="a new folder, in which the cache is kept afterwards")
    parser.add_argument("-j", "--jobs", default="1")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.folder or scratch
        copy_configs(args.python, folder)
        shallow_seconds, shallow = compare(args, folder, "none")
        winner_seconds, ranking = compare(args, folder, "winner")
        winners = [row for row in ranking if "shortlisted_as" in row]
        if args.all:
            rest_seconds, full = compare(args, folder, "all")
            print_errors(shallow, full)
            baseline = winner_seconds + rest_seconds
        else:
            print_errors(shallow, winners)
            baseline = estimated_baseline(args, folder, shallow, winners, winner_seconds)
    seconds, how = shallow_seconds + winner_seconds, "measured" if args.all else "estimated"
    print(f"compare: {seconds:.0f} CPU s; each in full: {baseline:.0f} CPU s ({how})")
    print(f"{baseline / seconds:.1f} times faster")


if __name__ == "__main__":
    main()
