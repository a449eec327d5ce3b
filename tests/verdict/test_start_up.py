"""A run without faults does not pay for the code that explains them."""

import subprocess
import sys

EXPLAINERS = ("verdict.refusal", "verdict.crashes", "verdict.known_bugs", "case.rewrite")
PASSING_RUN = """
import sys
import shardcase.cli.run, shardcase.report.reporter, shardcase.run
from shardcase.case import load_text
from shardcase.protocol.answers import Compiled, Reply
from shardcase.protocol.plan import Plan
from shardcase.verdict.judging import judge
from shardcase.verdict.judging import Rules

(case,) = load_text("{inputs: {x: [2]}, layers: {y: {op: Neg, args: [x]}}}")
cached = Reply(Compiled((Plan(rank=0),)), seconds=0, cached=True)
print(judge(case, lambda job: cached, Rules("2.10.0")).outcome, *sys.modules)
"""


def test_a_case_that_passes_imports_no_explainer():
    printed = subprocess.check_output([sys.executable, "-c", PASSING_RUN], text=True)
    outcome, *modules = printed.split()
    assert outcome == "passed"
    assert not {f"shardcase.{name}" for name in EXPLAINERS} & set(modules)
