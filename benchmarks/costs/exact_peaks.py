"""Estimated peaks of ten small nets, beside the exact peaks that MindSpore's tests measured.

It compiles MindSpore's own test file, which it takes from a clone. That takes about 30 seconds.
"""

import argparse
import importlib
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = "a05ce588:tests/st/compiler/recompute/test_recompute.py"
# In MiB, rounded down and without fragments. They stand in the two test files beside that one.
MEASURED = {
    "block_recompute": 43,
    "op_recompute1": 63,
    "op_recompute2": 50,
    "op_recompute3": 136,
    "cell_and_op_recompute1": 63,
    "cell_and_op_recompute2": 67,
    "cell_and_op_recompute_with_tuple_outputs1": 67,
    "cell_and_op_recompute_with_tuple_outputs2": 67,
    "block_recompute_with_jit1": 46,
    "block_recompute_with_jit2": 45,
}


def peak_of(name):
    from shardcase.engine.subjects.script.step_watch import compile_rank

    def test():
        module = importlib.import_module("test_recompute")
        # Outside a parallel mode, shardcase runs a `jit` function and does not compile it.
        module.context.PYNATIVE_MODE, module.GradInJit = module.context.GRAPH_MODE, module.Grad
        getattr(module, f"test_recompute_{name}")()

    return compile_rank(test, rank=0, device_num=1, counts=lambda _step: True).plan.memory.peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mindspore", help="a clone of MindSpore that has release 2.7")
    source = subprocess.check_output(["git", "show", SOURCE], cwd=parser.parse_args().mindspore)
    os.environ["GLOG_v"] = "3"  # noqa: SIM112
    from shardcase.engine.virtual import devices

    devices.attach()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_recompute.py").write_bytes(source)
        sys.path.insert(0, folder)
        os.chdir(folder)
        with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            for name, peak in zip(MEASURED, pool.imap(peak_of, MEASURED), strict=True):
                mib, measured = peak / 2**20, MEASURED[name]
                print(f"{name}: {mib:.2f} MiB, measured {measured}: {mib / measured - 1:+.1%}")


if __name__ == "__main__":
    main()
