"""What an exported script calls to show its wrong numbers. Users keep those scripts."""

import json
import sys
from pathlib import Path

from shardcase.case import load_text
from shardcase.report.escape import safe
from shardcase.run import Options, Session


def show_numbers(file: str, devices: int, soc: str, **tolerance: float) -> None:
    """Checks the numerics of a script, as a case that names it would, and prints the result."""
    script = Path(file).absolute()
    keys = {
        "script": script.name.replace("$", "$$"),
        "parallel": {"device_num": devices},
        "soc": soc,
        "expect": {"numerics": tolerance or True},
    }
    (case,) = load_text(json.dumps(keys), str(script.with_suffix(".json")), allow_import=True)
    sys.stdout.flush()
    with Session(Options(cache=None)) as session:
        result = session.judge(case)
    lines = [line for problem in result.problems for line in (problem.message, *problem.details)]
    for line in lines or ["the ranks agree with one device"]:
        print("numbers:", safe(line))
