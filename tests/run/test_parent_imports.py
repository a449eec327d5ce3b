"""The warm parent prepares MindSpore's import, so nothing may import MindSpore before that."""

import subprocess
import sys

CODE = """
import sys
import shardcase.engine.process.parent, shardcase.engine.process.worker
import shardcase.engine.virtual.patches.speed, shardcase.engine.virtual.patches.targets
print(*sys.modules)
"""


def test_what_the_parent_imports_first_does_not_import_mindspore():
    modules = subprocess.check_output([sys.executable, "-c", CODE], text=True).split()
    assert "shardcase.engine.process.dispatch" in modules
    assert "mindspore" not in modules
