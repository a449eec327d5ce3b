"""Runs pytest as a user runs it, on a suite that a test has written."""

import os
import subprocess
import sys
from xml.etree import ElementTree


def run_pytest(folder, files, *options, **variables):
    for name, text in files.items():
        (folder / name).write_text(text)
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "RANK_"))}
    command = [sys.executable, "-m", "pytest", "--junitxml=report.xml", *options]
    environment = inherited | variables
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def problems_by_test(folder):
    cases = ElementTree.parse(folder / "report.xml").iter("testcase")
    return {case.get("name"): "".join(case.itertext()) for case in cases}
