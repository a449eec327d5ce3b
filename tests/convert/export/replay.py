"""Runs scripts, each in a fork of one process that has imported MindSpore and nothing of ours.

Beside each script it leaves NAME.out and NAME.err, and after a compile NAME.json: the final graph.
"""

import gc
import os
import runpy
import sys
import traceback
from pathlib import Path

import google.protobuf.internal.api_implementation  # noqa: F401 - before MindSpore picks a slow one
import mindspore  # noqa: F401


def replay(script):
    for descriptor, suffix in ((1, ".out"), (2, ".err")):
        os.dup2(os.open(script.with_suffix(suffix), os.O_WRONLY | os.O_CREAT), descriptor)
    os.chdir(script.parent)
    if "standalone" in script.name:
        sys.modules["shardcase"] = None  # so that importing it fails
    made = runpy.run_path(str(script), run_name="exported")
    if "phase" in made:
        if sys.modules["shardcase"] is None:
            del sys.modules["shardcase"]
        from shardcase.engine.plan.read_plan import final_graph
        from shardcase.engine.python_tests.trace.fingerprint import fingerprint
        from shardcase.protocol import encode

        found = fingerprint(made["phase"], {}, {}, final_graph(made["phase"]))
        script.with_suffix(".json").write_text(encode(found))


gc.freeze()
for argument in sys.argv[1:]:
    if os.fork() == 0:
        try:
            replay(Path(argument))
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            os._exit(0)
    os.wait()
os._exit(0)
