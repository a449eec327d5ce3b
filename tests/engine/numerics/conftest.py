import os
import subprocess
import sys
from pathlib import Path

import pytest

from shardcase.protocol import decode


@pytest.fixture(scope="session")
def in_mindspore(tmp_path_factory):
    """Runs a script of this folder, so that MindSpore stays out of pytest's own process."""

    def run(script):
        folder = tmp_path_factory.mktemp("numerics")
        done = subprocess.run(
            [sys.executable, Path(__file__).with_name(script), "found.json"],
            cwd=folder,
            env={**os.environ, "GLOG_v": "3"},
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr[-3000:]
        return decode((folder / "found.json").read_text())

    return run
