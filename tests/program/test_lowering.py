"""The decisions that the builder and `export` share. None of them needs MindSpore."""

import pytest

from shardcase.case import load_text
from shardcase.convert.export.shard_calls import layout_source
from shardcase.convert.export.stages import Stages
from shardcase.program.dataset import dataset_splits, default_init, input_slice
from shardcase.program.lowering import chained_copies, main_use, tied_parameters, used_cell
from shardcase.program.model import DEFAULT_OPTIMIZER, Dynamic, Random, Ref, Tensor, refs
from shardcase.program.wrapping import wrappers

PIPELINE = "parallel: {parallel_mode: semi_auto_parallel, device_num: 8, pipeline_stages: 4}\n"
RELU = "inputs: {x: [16, 8]}\nlayers: {y: {op: ReLU, args: [x]}}\n"


def program_of(text):
    (case,) = load_text(text)
    assert hasattr(case, "program"), case.problems
    return case.program


def stages_of(program, use=None):
    placed = Stages(program, {}).layers(use or main_use(program))
    return {each.name: each.stages for each in placed}


def test_a_layer_without_a_stage_follows_its_latest_argument():
    program = program_of(f"""{PIPELINE}
inputs: {{x: [8, 8]}}
layers:
  first: {{op: ReLU, args: [x]}}
  many: {{nn: ReLU, args: [first], repeat: 3, stage: [1, 2, 3]}}
  last: {{op: Add, args: [first, many]}}
""")
    assert stages_of(program) == {"first": (0,), "many": (1, 2, 3), "last": (3,)}


@pytest.mark.parametrize(("shared", "stage"), [("false", 3), ("true", 1)])
def test_the_first_use_decides_the_stages_in_a_shared_cell(shared, stage):
    program = program_of(f"""{PIPELINE}
inputs: {{x: [8, 8]}}
cells:
  block:
    shared: {shared}
    inputs: [x]
    layers: {{a: {{op: ReLU, args: [x], stage: 1}}, b: {{op: Add, args: [a, x]}}}}
layers:
  one: {{cell: block, args: [x]}}
  middle: {{op: Neg, args: [one], repeat: 2, stage: [2, 3]}}
  two: {{cell: block, args: [middle]}}
  last: {{op: Neg, args: [two]}}
""")
    stages = stages_of(program)
    assert (stages["one"], stages["two"], stages["last"]) == ((None,), (None,), (stage,))


@pytest.mark.parametrize(
    ("layer", "later"),
    [
        ("op: Add, args: [x, z]", ["y", "z"]),
        ("expr: x * z + x", ["y", "z", "y"]),
        ('expr: "[x, z][0] + z"', ["y", "z", "z"]),
        ("cell: swap, args: [x, z]", ["y.0", "y.1"]),
    ],
)
def test_each_copy_works_on_the_one_before(layer, later):
    program = program_of(f"""
inputs: {{x: [8], z: [8]}}
cells: {{swap: {{inputs: [a, b], layers: {{c: {{expr: a + b}}}}, outputs: [b, c]}}}}
layers: {{y: {{{layer}, repeat: 3}}}}
""")
    first, *others = chained_copies(program, "y", program.main.layers["y"])
    assert next(refs(first.args)) == Ref("x")
    assert [[str(ref) for ref in refs(copy.args)] for copy in others] == [later, later]


def test_a_parameter_is_tied_if_two_cells_use_it():
    main = program_of("""
inputs: {x: [8]}
params: {w: [8], v: [8]}
layers: {a: {expr: x * w * v * v}, b: {expr: a * w * x}}
""").main
    a, b = main.layers.values()
    assert tied_parameters(main, [[a], [b]]) == {"w"}
    assert tied_parameters(main, [[a, b]]) == set()


def test_the_net_does_not_get_the_outputs_gradient():
    text = "step: grad\nsens: input\n" + RELU.replace("8]}", "8], dy: [16, 8]}")
    program = program_of(text)
    assert used_cell(program, main_use(program)).inputs == ("x",)


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        (PIPELINE, ""),
        (PIPELINE + "step: grad", "PipelineCell"),
        (
            "step: train\namp: O2\ninterleave: 2",
            "auto_mixed_precision MicroBatchInterleaved TrainOneStepCell",
        ),
        (
            "step: train\nmicro_batches: 2\nloss_scale: 8",
            "GradAccumulationCell _VirtualDatasetCell _TrainGradAccuWithLossScaleCell",
        ),
    ],
)
def test_wrappers_come_from_the_inside_out(keys, names):
    found = wrappers(program_of(f"{keys}\n{RELU}"))
    assert [wrapper.path.rpartition(".")[2] for wrapper in found] == names.split()


def test_a_pipeline_has_one_micro_batch_for_each_stage_by_default():
    pipeline, trainer = wrappers(program_of(f"{PIPELINE}step: train\n{RELU}"))
    assert (pipeline.args, trainer.args[0].optimizer) == ((4,), DEFAULT_OPTIMIZER)


def test_the_dataset_cuts_the_batch_among_the_devices_of_a_stage():
    assert dataset_splits(program_of(PIPELINE.replace("}", ", full_batch: false}") + RELU)) == {
        "x": (2, 1)
    }
    assert input_slice(Tensor((16, Dynamic(8))), (2, 4)) == (8, Dynamic(2))


def test_default_values_depend_on_type_and_role():
    assert default_init("uint8", (4,), "input") == Random("randint", (0, 2))
    assert default_init("float16", (16, 4), "input") == Random("normal", (1,))
    assert default_init("float16", (16, 4), "parameter") == Random("normal", (0.25,))


def test_a_script_renames_an_axis_called_none_also_beside_another_axis():
    mesh = {"None": 2, "mp": 2}
    assert layout_source("m", mesh, (("None", "mp"), None)) == 'm(("None_", "mp"), "None")'
