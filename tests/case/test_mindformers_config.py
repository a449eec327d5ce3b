"""What is known of a MindFormers config without MindFormers."""

import textwrap

import pytest

from shardcase.case import Case, load, load_text
from shardcase.case.mindformers.depth import layers_by_stage, settings_for_depth
from shardcase.case.mindformers.settings import ConfigValues
from shardcase.case.named_code import NamedCode

CONFIG = """\
run_mode: train
use_parallel: True
runner_config: {batch_size: 3}
parallel_config:
  data_parallel: &dp 2
  model_parallel: 4
  pipeline_stage: 2
  expert_parallel: 2
  micro_batch_num: 5
parallel: {dataset_strategy: [[*dp, 1], [*dp, 1]]}
model:
  model_config: {num_hidden_layers: 20, offset: [-1, 1], seq_length: 7}
"""
SPEED_UP = "context.ascend_config.parallel_speed_up_json_path"
NAMES_SPEED_UP = "context: {ascend_config: {parallel_speed_up_json_path: ./configs/fast.json}}\n"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "configs").mkdir()

    def read(settings="{}", config=CONFIG, more=""):
        data = config if isinstance(config, bytes) else textwrap.dedent(config).encode()
        (tmp_path / "configs" / "train.yaml").write_bytes(data)
        text = f"mindformers:\n  config: configs/train.yaml\n  set: {settings}\n{more}"
        (case,) = load_text(text, str(tmp_path / "case.yaml"), allow_import=True)
        return case

    return read


def test_the_devices_are_the_product_of_the_sizes_without_the_experts(read):
    assert read().program.device_num == 16
    assert read("{parallel_config.context_parallel: 3}").program.device_num == 48


def test_the_memory_limit_is_that_of_the_config_unless_the_case_has_one(read):
    def limits(case):
        return [block.budgets["max_memory"] for block in case.expect.plans if block.budgets]

    config = CONFIG + "context: {max_device_memory: 55.5GB}\n"
    assert limits(read(config=config)) == [111 * 2**29]
    assert limits(read(config=config, more="expect: {max_memory: 60G}")) == [60 * 2**30]
    assert limits(read("{context.max_device_memory: null}", config)) == []


def test_a_config_that_is_named_by_itself_is_a_case(read, tmp_path):
    read()
    paths = [str(tmp_path / "configs" / "train.yaml")]
    (case,) = load(paths, named=NamedCode(paths, None, ()))
    assert isinstance(case, Case) and case.program.device_num == 16


def test_a_set_value_reaches_its_aliases_as_an_edit_would(read):
    values = ConfigValues.of_case(read("{parallel_config.data_parallel: 8}"))
    assert values.get("parallel.dataset_strategy") == [[8, 1], [8, 1]]
    assert (values.samples, values.tokens_of_a_sample) == (3 * 5 * 8, 7)


def test_a_base_config_gives_values_and_lines(read, tmp_path):
    (tmp_path / "configs" / "base.yaml").write_text(CONFIG.replace("stage: 2", "stage: 0"))
    (problem,) = read(config="base_config: base.yaml\n").problems
    assert problem.place.file.endswith("base.yaml") and problem.place.line == 7
    own = "base_config: base.yaml\nparallel_config: {pipeline_stage: 3}\n"
    assert read(config=own).program.device_num == 24


@pytest.mark.parametrize(
    ("settings", "config", "line", "words"),
    [
        ("{parallel_config.model_parallel: two}", CONFIG, ("case", 3), "whole number"),
        ("{parallel_config.model_parallel.x: 2}", CONFIG, ("case", 3), "can't be set"),
        ("{parallel.dataset_strategy.2: [1]}", CONFIG, ("case", 3), "a list of 2 items"),
        ("{parallel_config.model_parallel: 1 / $no}", CONFIG, ("case", 3), "$no"),
        (f"{{{SPEED_UP}: fast.json}}", CONFIG, ("case", 3), "is missing"),
        ("{}", CONFIG.replace("train", "predict"), ("train", 1), "a training step"),
        ("{}", CONFIG.replace("True", "no"), ("train", 2), "shards nothing"),
        ("{}", CONFIG + "pretrained_model_dir: /no/where\n", ("train", 13), "config.json"),
        ("{}", CONFIG + "base_config: train.yaml\n", ("train", 13), "includes this file"),
        ("{}", CONFIG + "base_config: gone.yaml\n", ("train", 13), "does not exist"),
        ("{}", CONFIG.encode("utf-16"), ("train", 1), "only UTF-8"),
    ],
)
def test_a_mistake_has_its_line(read, settings, config, line, words):
    (problem,) = read(settings, config).problems
    assert words in problem.message
    assert problem.place.file.endswith(f"{line[0]}.yaml") and problem.place.line == line[1]


def test_a_speed_up_file_is_found_from_above_or_missed_aloud(read, tmp_path):
    (warning,) = read(config=CONFIG + NAMES_SPEED_UP).warnings
    assert "`./configs/fast.json` is missing" in warning.message and warning.place.line == 13
    (tmp_path / "configs" / "fast.json").write_text("{}")
    case = read(config=CONFIG + NAMES_SPEED_UP)
    assert case.warnings == ()
    assert case.code.overrides == {SPEED_UP: str(tmp_path / "configs" / "fast.json")}


def test_a_broken_config_json_is_a_mistake_at_its_line(read, tmp_path):
    (tmp_path / "config.json").write_text('{"hidden_size": 8,\n}')
    (problem,) = read("{pretrained_model_dir: .}").problems
    assert problem.place.file.endswith("config.json")
    assert problem.message.startswith("MindFormers can't read this file")


INTERLEAVED = (
    "parallel.pipeline_config.pipeline_interleave: true, model.model_config.pp_interleave_num: 2"
)


@pytest.mark.parametrize(
    ("settings", "layers"),
    [
        ("", ((9,), (11,))),
        ("model.model_config.offset: 0", ((10,), (10,))),
        ("parallel_config.pipeline_stage: 1", ((20,),)),
        (f"{INTERLEAVED}, model.model_config.offset: [[-2, 0], [1, 1]]", ((3, 6), (5, 6))),
        ("model.model_config.offset: [1, 1]", None),
        ("parallel_config.pipeline_stage: 4", None),
        ("recompute_config.recompute: [3, 2]", None),
        ("model.model_config.first_k_dense_replace: 3", None),
    ],
)
def test_the_layers_of_each_stage_are_known_if_all_are_alike(read, settings, layers):
    assert layers_by_stage(ConfigValues.of_case(read(f"{{{settings}}}"))) == layers


def test_a_shallow_model_gets_an_offset_that_adds_up(read):
    values = ConfigValues.of_case(read(f"{{{INTERLEAVED}}}"))
    assert list(settings_for_depth(values, [2, 1]).values()) == [6, [[1, 0], [1, 0]]]
