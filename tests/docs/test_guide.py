"""The guide builds one case step by step. After each step, the file must pass."""

import re
from pathlib import Path

import pytest
import yaml

from shardcase.api import Outcome, load_text, result_text

GUIDE = (Path(__file__).parents[2] / "docs/guide.md").read_text(encoding="utf-8")
STEPS = [yaml.safe_load(block) for block in re.findall(r"```yaml\n(.*?)```", GUIDE, re.DOTALL)]


@pytest.mark.parametrize(("step", "cases"), [*enumerate([1, 1, 1, 1, 3, 6], 1)])
def test_the_file_passes_after_each_step(session, step, cases):
    keys = {key: value for block in STEPS[:step] for key, value in block.items()}
    results = list(session.run(load_text(yaml.safe_dump(keys, sort_keys=False))))
    assert len(results) == cases
    for result in results:
        assert (result.outcome, result.warnings) == (Outcome.PASSED, ()), result_text(result)
