"""Scripts run unchanged up to their step, and get a plan, a refusal or a clear outcome."""

import json
import shutil
from pathlib import Path

import pytest

SAMPLES = Path(__file__).with_name("samples")


def line(comment, file="steps.py"):
    """The line of a sample that ends with this comment."""
    lines = (SAMPLES / file).read_text().splitlines()
    (number,) = (n for n, text in enumerate(lines, 1) if text.endswith(f"  # {comment}"))
    return f"{file}:{number}"


@pytest.fixture
def run(judge):
    def run(function, folder=SAMPLES, more=None, **script):
        script = {"file": "steps.py", **({"function": function} if function else {}), **script}
        text = json.dumps({"script": script, "parallel": {"device_num": 8}, **(more or {})})
        return judge(text, file=str(folder / "case.yaml"), allow_import=True)

    return run


def only_plan(result):
    assert result.outcome == "passed", result.problems
    (plan,) = result.plans
    return plan


def causes(plan):
    return [(item.op, item.role, item.layer, item.line) for item in plan.collectives]


def place_of(problem):
    return f"{Path(problem.place.file).name}:{problem.place.line}"


def test_cells_that_run_operators_in_their_constructors_get_a_plan_with_lines(run):
    plan = only_plan(run("forward"))
    assert plan.slices == {"blocks.0.w": (1, 8), "blocks.1.w": (8, 2)}
    assert plan.strategies["blocks.1.product"] == ((2, 1), (1, 4))
    assert plan.layers["blocks.1.product"].line == line("product")
    assert ("AllReduce", "partial_result", "blocks.0", line("product")) in causes(plan)
    assert causes(plan)[-1] == ("AlltoAll", "redistribution", "blocks.1", line("mask"))


def test_a_jit_step_finds_its_global_cells(run):
    plan = only_plan(run(None, file="jit_step.py"))
    assert plan.slices == {"wide.weight": (64, 64)}
    assert plan.strategies["wide.matmul"] == ((8, 1), (1, 1))
    wide, loss = line("wide", "jit_step.py"), line("loss", "jit_step.py")
    assert set(causes(plan)) == {
        ("AllGather", "parallel_optimizer", "wide.weight", wide),
        ("AllReduce", "partial_result", "distance", loss),
        ("ReduceScatter", "parallel_optimizer", "wide.weight", wide),
    }


def test_a_collective_inside_a_morph_is_charged_to_it(run):
    called = line("morph", "morph.py")
    assert causes(only_plan(run(None, file="morph.py"))) == [
        ("AllReduce", "operator", "first.product", called),
        ("AllReduce", "operator", "second.product", called),
    ]


def test_an_operator_outside_any_cell_goes_by_its_function(run):
    plan = only_plan(run("plain_function"))
    assert (plan.strategies, plan.slices) == ({"score.MatMul": ((1, 8), (8, 1))}, {"w": (1, 8)})
    assert causes(plan)[-1] == ("AllReduce", "partial_result", "score", line("plain product"))


def test_model_train_with_a_data_sink_names_layers_without_its_wrappers(run):
    plan = only_plan(run("accumulating_model"))
    whole = {"0.bias": (512,), "1.weight": (8, 512), "1.bias": (8,)}
    assert plan.slices == {"0.weight": (64, 64), **whole}  # only one is above the 64 KB threshold
    assert plan.strategies["0.matmul"] == ((8, 1), (1, 1))


def test_a_pipeline_gets_a_plan_for_each_stage(run):
    result = run("pipeline")
    assert result.outcome == "passed", result.problems
    first, second = result.plans
    for plan, rank, own in ((first, 0, "0.matmul"), (second, 4, "1.matmul")):
        assert (plan.rank, plan.stages, plan.strategies[own]) == (rank, 2, ((4, 1), (1, 1)))
        assert [path for path in plan.layers if path.endswith(".matmul")] == [own]
    assert [item.ranks for item in first.collectives if item.op == "Send"] == [(0, 4)] * 2


def test_stages_that_would_wait_for_each_other_fail(run):
    """The first stage waits for a gradient for each micro-batch, and the last sends none."""
    result = run("pipeline_not_in_training")
    (problem,) = result.problems
    assert result.outcome == "failed"
    assert "rank 4 sends 0 tensors to rank 0, which waits for 2" in problem.message
    assert "set_train()" in problem.fix


def test_stages_that_send_other_shapes_than_they_receive_fail(run):
    result = run("pipeline_with_other_batches")
    assert result.outcome == "failed"
    said = "rank 0 sends [2, 8] float32 to rank 4, which waits for [4, 8] float32"
    assert said in result.problems[0].message


def test_a_forward_pass_before_training_is_not_taken_for_the_training_step(run):
    first, second = (run("tries_a_batch_first", graph=graph) for graph in (1, 2))
    (warning,) = first.warnings
    assert "training step was not checked" in warning.message and "`graph: 2`" in warning.fix
    assert only_plan(first).memory.peak is None
    assert second.warnings == () and only_plan(second).memory.peak


def test_weights_that_mindspore_could_not_fill_are_refused(run):
    (problem,) = run("optimizer_made_too_late").problems
    assert "init can't be None" in problem.details[0]
    assert "under `no_init_parameters`" in problem.fix


def test_a_script_without_init_is_told_so(run):
    result = run("forward", env={"FORGET_INIT": "1"})
    assert only_plan(result).slices == {"blocks.0.w": (1, 8), "blocks.1.w": (8, 2)}
    assert ["does not call `init()`" in warning.message for warning in result.warnings] == [True]


def test_a_script_may_set_up_its_devices_and_build_its_model_first(run):
    result = run("builds_first", env={"FORGET_INIT": "1"})
    assert (only_plan(result).slices["blocks.0.w"], result.warnings) == ((1, 8), ())


def test_a_data_sink_around_the_step_gives_it_a_batch(run):
    assert only_plan(run("reads_a_queue")).layers["blocks.0.product"].inputs[0].shape == (8, 8)


def test_an_exit_shows_the_reason_that_the_script_has_printed(run):
    (problem,) = run("lacks_an_argument").problems
    assert "  steps.py: error: the following arguments are required: --data" in problem.details


def test_a_step_without_its_optimizer_is_not_said_to_fit(run):
    result = run("optimizer_outside", more={"expect": {"max_memory": "1G"}})
    assert result.outcome == "unverified", result.problems
    assert "optimizer runs outside" in result.plans[0].memory.why_unknown


def test_a_later_graph_can_be_the_step(run):
    first = run("evaluates_first")
    assert first.outcome == "invalid"
    assert "`graph: 2`" in first.problems[0].fix
    assert only_plan(run("evaluates_first", graph=2)).slices == {"w": (1, 8)}


def test_a_reducer_that_is_called_by_itself_belongs_to_the_step(run):
    plan = only_plan(run("two_graphs"))
    assert plan.slices == {"weight": (4, 8), "bias": (4,)}
    assert sorted(item.shape for item in plan.collectives) == [(4,), (4, 8)]
    assert {item.line for item in plan.collectives} == {line("reducer")}
    assert plan.memory.peak is None  # the optimizer's graph is not known


def test_an_earlier_graph_without_weights_gives_its_real_result(run):
    assert only_plan(run("constant_from_a_graph")).slices["blocks.1.w"] == (8, 2)


def test_a_barrier_and_a_broadcast_do_not_keep_a_script_from_its_step(run):
    result = run("waits_first")
    assert only_plan(result).slices == {"w": (1, 8)}
    assert ["kept its own values" in warning.message for warning in result.warnings] == [True]


@pytest.mark.parametrize("function", ["catches_everything", "forks"])
def test_the_first_compile_of_the_scripts_own_process_counts(run, function):
    assert only_plan(run(function)).slices == {"w": (1, 8)}


def test_a_script_reads_beside_its_case_and_changes_nothing_there(run, tmp_path):
    case, shared = tmp_path / "case", tmp_path / "shared"
    for folder, name, text in ((case, "notes.txt", "notes"), (shared, "big.bin", "shared")):
        folder.mkdir()
        (folder / name).write_text(text)
    shutil.copy(SAMPLES / "steps.py", case)
    before = {path: path.is_file() and path.read_text() for path in tmp_path.rglob("*")}
    only_plan(run("writes", case, args=["--fast"], env={"COLOUR": "red"}))
    assert {path: path.is_file() and path.read_text() for path in tmp_path.rglob("*")} == before


def test_a_refusal_names_the_line_the_operand_and_the_dimension(run):
    (problem,) = run("width_not_divisible").problems
    assert problem.message == (
        "layer `blocks.1.product` can't split `blocks.1.w` [8, 6]: "
        "dimension 1 (6) is not divisible by 4"
    )
    assert (place_of(problem), problem.fix) == (line("product"), "try 1 or 2")


def test_wrong_shapes_are_named_as_the_line_writes_them(run):
    (problem,) = run("wrong_input").problems
    assert "dimension 1 of `x` is 7, but dimension 0 of `self.w` is 8" in problem.message
    assert place_of(problem) == line("product")


@pytest.mark.parametrize(
    ("function", "comment"),
    [("raises_in_a_graph", "raise in a graph"), ("misspells_in_a_graph", "misspelt attribute")],
)
def test_the_scripts_own_exception_in_a_graph_is_no_refusal(run, function, comment):
    result = run(function, more={"expect": {"error": "."}})
    assert (result.outcome, result.refusal) == ("failed", None)
    assert place_of(result.problems[0]) == line(comment)


def test_the_scripts_own_exception_is_no_refusal(run):
    result = run("raises", more={"expect": {"error": "learning_rate"}})
    (problem,) = result.problems
    assert (result.outcome, place_of(problem)) == ("failed", line("raise"))
    files = [text for text in problem.details if text.lstrip().startswith("File ")]
    assert len(files) == 1
    assert f'File "{SAMPLES / "steps.py"}"' in files[0]


@pytest.mark.parametrize(
    ("function", "outcome", "words"),
    [
        ("reads_input", "failed", "EOFError"),
        ("exits", "failed", "SystemExit: 3"),
        ("hangs", "timeout", "ran over"),
        ("does_nothing", "invalid", "shards nothing"),
        ("forgets_graph_mode", "invalid", "in PyNative mode, MindSpore has left its first graph"),
        ("compiles_in_a_fork", "invalid", "in a process that it has started"),
        ("other_count", "invalid", "sets `device_num` to 16"),
        ("missing", "invalid", "has no function `missing`"),
        ("needs_a_device", "crashed", "virtual devices can't run"),
        ("sums_first", "crashed", "can't call AllReduce outside a graph"),
    ],
)
def test_a_script_without_a_step_gets_a_clear_outcome(run, function, outcome, words):
    result = run(function, more={"timeout": 1} if function == "hangs" else None)
    assert result.outcome == outcome
    assert words in result.problems[0].message
