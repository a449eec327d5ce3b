"""The four stages of Qwen3-32B on two workers, against one after another."""

import sys
import tempfile

from measuring import QWEN3, arguments, copy_configs, cut_to, shardcase


def main():
    parser = arguments(__doc__)
    parser.add_argument("--layers", type=int, default=4, help="a multiple of 4; the model has 64")
    args = parser.parse_args()
    case = {"mindformers": {"config": QWEN3, "set": cut_to(args.layers)}}
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        copy_configs(args.python, folder)
        for workers in (2, 1):
            usage, report = shardcase("run", args.python, folder, case, "--no-cache", "-j", workers)
            (result,) = report["cases"]
            if len(result["plans"]) != 4 or result["outcome"] != "passed":
                sys.exit(f"not every stage has passed: {result['problems']}")
            seconds.append(usage.seconds)
            print(f"-j {workers}: {usage.seconds:.1f} s, {usage.cpu_seconds:.1f} CPU s", flush=True)
    print(f"{seconds[1] / seconds[0]:.2f} times faster")


if __name__ == "__main__":
    main()
