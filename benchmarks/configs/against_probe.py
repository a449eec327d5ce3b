"""Rank 0 of Qwen3-32B: `shardcase run` against the bare probe, both as whole commands."""

import os
import sys
import tempfile
from pathlib import Path

from measuring import QWEN3, arguments, copy_configs, cut_to, shardcase, timed

HERE = Path(__file__).absolute().parent


def main():
    parser = arguments(__doc__)
    parser.add_argument("--layers", type=int, default=8, help="a multiple of 4; the model has 64")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        copy_configs(args.python, folder)
        config = {"config": QWEN3, "set": cut_to(args.layers)}
        case = {"mindformers": config, "parallel": {"global_rank": 0}}
        ours, report = shardcase("run", args.python, folder, case, "--no-cache")
        os.environ["PYTHONPATH"] = str(HERE.parents[1] / "runner")
        bare = timed([args.python, HERE / "bare_probe.py", QWEN3, "16", str(args.layers)], folder)
        if bare.status or not report["cases"][0]["plans"]:
            sys.exit(f"{report['cases'][0]['problems']}\n{Path(folder, 'output.txt').read_text()}")
    for name in ("seconds", "cpu_seconds", "gigabytes"):
        mine, theirs = getattr(ours, name), getattr(bare, name)
        print(f"{name}: {mine:.2f} against the probe's {theirs:.2f}: {mine / theirs:.2f}")


if __name__ == "__main__":
    main()
