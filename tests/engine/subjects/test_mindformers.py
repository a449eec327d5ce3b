"""Configs through the real MindFormers."""

import json
import shutil
from pathlib import Path

import pytest

from shardcase.case import load, load_text
from shardcase.run import Options, Session
from shardcase.verdict.result import Outcome

EXAMPLES = Path(__file__).parents[3] / "cases" / "mindformers"
MODEL = "model.model_config"


@pytest.fixture(scope="module")
def trainer(mindformers_python):
    with Session(Options(jobs=1, cache=None, python=mindformers_python)) as session:
        yield session


@pytest.fixture
def folder(tmp_path):
    shutil.copy(EXAMPLES / "configs" / "dense.yaml", tmp_path)
    return tmp_path


def case_in(folder, settings=(), **keys):
    lines = [f"    {path}: {json.dumps(value)}\n" for path, value in dict(settings).items()]
    text = "mindformers:\n  config: dense.yaml\n  set:\n" + ("".join(lines) or "    {}\n")
    text += "".join(f"{key}: {json.dumps(value)}\n" for key, value in keys.items())
    (case,) = load_text(text, str(folder / "case.yaml"), allow_import=True)
    return case


def edit(folder, old, new):
    file = folder / "dense.yaml"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize("name", ["dense", "experts", "too-many-parts"])
def test_the_examples_pass(trainer, name):
    (case,) = load([f"{EXAMPLES / 'small-qwen3.yaml'}::{name}"], allow_import=True)
    result = trainer.judge(case)
    assert (result.outcome, result.problems, result.warnings) == (Outcome.PASSED, (), ())


def test_a_fine_tuning_config_needs_only_config_json_and_writes_nothing(trainer, folder):
    edit(folder, "    vocab_size: 256\n", "")
    (folder / "qwen").mkdir()
    (folder / "qwen" / "config.json").write_text('{"vocab_size": 512}')
    (folder / "qwen" / "model.safetensors").write_text("not weights")
    before = set(folder.rglob("*"))
    packing = {"type": "PackingHandler", "seq_length": 32}
    settings = {
        "pretrained_model_dir": "qwen",
        "output_dir": str(folder / "output"),
        "load_checkpoint": str(folder / "qwen"),
        "context.save_graphs": True,
        "context.save_graphs_path": str(folder / "graphs"),
        "train_dataset.data_loader": {"type": "HFDataLoader", "path": "a/b", "handler": [packing]},
        "parallel.dataset_strategy": [[2, 1]] * 4 + [[2, 1, 1, 1]],
        f"{MODEL}.num_hidden_layers": 1,
    }
    result = trainer.judge(case_in(folder, settings))
    assert result.problems == ()
    (plan,) = result.plans
    assert plan.slices["output_layer.weight"] == (256, 64)
    # One rank of each model-parallel pair reads the data: four columns, and the packing's mask.
    sent = sum(each.bytes for each in plan.collectives if each.op == "Broadcast")
    assert sent == 4 * (4 * 32 + 32 * 32)
    assert set(folder.rglob("*")) == before


@pytest.mark.parametrize(
    ("old", "new", "message", "words"),
    [
        ("model_parallel: 2", "model_parallel: 3", "`num_attention_heads` (4)", "a multiple of"),
        ("model_parallel: 2", "model_parallel: 4", "`num_key_value_heads` (2)", ""),
        ("micro_batch_num: 1", "micro_bach_num: 1", "micro_bach_num", "unexpected key"),
        ("hidden_dropout: 0.0", "hidden_dropout: 2.0", "hidden_dropout", "within [0, 1)"),
    ],
)
def test_a_mistake_points_at_the_configs_line(trainer, folder, old, new, message, words):
    edit(folder, old, new)
    (problem,) = trainer.judge(case_in(folder)).problems
    assert message in problem.message
    assert (Path(problem.place.file).name, problem.place.text.strip()) == ("dense.yaml", new)
    assert problem.details[0].startswith("MindFormers: ") and words in problem.details[0]


def test_a_wrong_offset_points_at_set_and_offers_a_right_one(trainer, folder):
    settings = {
        "parallel_config.pipeline_stage": 2,
        "parallel_config.micro_batch_num": 2,
        f"{MODEL}.num_hidden_layers": 3,
        f"{MODEL}.offset": [1, 1],
    }
    (problem,) = trainer.judge(case_in(folder, settings, parallel={"global_rank": 0})).problems
    assert problem.message == "`offset` [1, 1] does not spread 3 layers over 2 stages"
    assert (problem.place.line, problem.fix) == (7, "try `offset: [1, 0]`")


def test_sizes_that_do_not_multiply_to_the_devices(trainer, folder):
    (problem,) = trainer.judge(case_in(folder, parallel={"device_num": 8})).problems
    assert problem.message.endswith("is 4, and the case has 8 devices")
    assert problem.place.text == "parallel_config:"
    assert "should be equal to device_num" in problem.details[0]


def test_a_dataset_strategy_for_other_columns_points_at_it(trainer, folder):
    edit(folder, "[[*dp, 1], [*dp, 1], [*dp, 1], [*dp, 1]]", "[[*dp, 1], [*dp, 1]]")
    (problem,) = trainer.judge(case_in(folder)).problems
    assert "one entry for each column" in problem.message
    assert problem.place.text.strip().startswith("dataset_strategy:")


def test_a_misspelt_path_is_invalid(trainer, folder):
    meant = {
        "parallel_config.model_paralel": "parallel_config.model_parallel",
        f"{MODEL}.hiden_size": f"{MODEL}.hidden_size",
        "model.num_hidden_layers": f"{MODEL}.num_hidden_layers",
        "model_parallel": "parallel_config.model_parallel",
        "recompute_confg.recompute": "recompute_config",
    }
    known = {"parallel_config.context_parallel": 1, f"{MODEL}.pp_interleave_num": 1}
    result = trainer.judge(case_in(folder, dict.fromkeys(meant, 2) | known))
    assert result.outcome is Outcome.INVALID
    assert [p.fix for p in result.problems] == [f"did you mean `{x}`?" for x in meant.values()]
    assert [p.place.line for p in result.problems] == [4, 5, 6, 7, 8]


def test_the_speed_up_file_reaches_mindspore(trainer, folder):
    (folder / "fast.json").write_text('{"no_such_option": true}')
    settings = {"context.ascend_config.parallel_speed_up_json_path": "fast.json"}
    (problem,) = trainer.judge(case_in(folder, settings)).problems
    assert "no_such_option" in problem.details[0]
    assert "parallel_speed_up_json_path" in problem.place.text


def test_without_mindformers_it_says_what_to_install(session, folder):
    result = session.judge(case_in(folder))
    assert result.outcome is Outcome.INVALID
    assert "pip install mindformers==1.9.0" in result.problems[0].fix
