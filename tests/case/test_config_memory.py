"""The budget that a MindFormers config brings with it."""

import pytest

from shardcase.case import load_text

CONFIG = """
run_mode: train
use_parallel: true
trainer: {type: CausalLanguageModelingTrainer}
model: {model_config: {num_layers: 2}}
parallel_config: {data_parallel: 2}
context: {max_device_memory: 50GB}
"""


@pytest.mark.parametrize(
    ("expect", "limits"),
    [("{}", [50 << 30]), ("{max_memory: 3G}", [3 << 30]), ("{max_memory: null}", [])],
)
def test_a_case_can_change_the_limit_or_turn_it_off(tmp_path, expect, limits):
    (tmp_path / "config.yaml").write_text(CONFIG)
    text = f"mindformers: config.yaml\nexpect: {expect}"
    (case,) = load_text(text, str(tmp_path / "case.yaml"), allow_import=True)
    assert [block.budgets["max_memory"] for block in case.expect.plans] == limits
