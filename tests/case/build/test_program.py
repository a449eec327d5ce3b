"""What a valid case turns into."""

import pytest

from case.texts import BLOCK, LAYERS, NET, PARALLEL, TENSORS, one, problems, said
from shardcase.case.case import Mark
from shardcase.case.expected import CollectivePattern
from shardcase.codec import decode, encode
from shardcase.program.model import (
    DType,
    Dynamic,
    ListOf,
    LossScale,
    MixedPrecision,
    Operation,
    Optimizer,
    Plain,
    Random,
    Ref,
    Tensor,
)
from shardcase.protocol.comparison import Tolerance

MINDFORMERS = """\
parallel:
  parallel_mode: 1 # 0-data parallel, 1-semi-auto parallel, 2-auto parallel, 3-hybrid parallel
  device_num: &devices 8
  gradients_mean: False
  enable_alltoall: False
  full_batch: True
  search_mode: "sharding_propagation"
  enable_parallel_optimizer: True
  strategy_ckpt_save_file: "./ckpt_strategy.ckpt"
  strategy_ckpt_config: {save_file: "./ckpt_strategy.ckpt", only_trainable_params: False}
  parallel_optimizer_config:
    gradient_accumulation_shard: False
    parallel_optimizer_threshold: 64
"""


def with_parallel(text):
    return one(f"parallel: {text}\n{TENSORS}{LAYERS}mesh: {{dp: 2, mp: 4}}")


def test_defaults():
    case = one(NET)
    assert case.program.parallel == {
        "parallel_mode": "semi_auto_parallel",
        "device_num": 8,
        "dataset_strategy": "full_batch",
    }
    assert (case.program.step, case.program.training, case.program.optimizer) == (
        "forward",
        False,
        None,
    )
    assert (case.ranks, case.warnings, case.program.main.outputs) == ((0,), (), (Ref("y"),))


@pytest.mark.parametrize(
    ("written", "optimizer"),
    [
        ("null", Optimizer("Momentum", {"learning_rate": 0.1, "momentum": 0.9})),
        ("{momentum: 0.5}", Optimizer("Momentum", {"learning_rate": 0.1, "momentum": 0.5})),
        ("Adam", Optimizer("Adam")),
        ("{name: Lamb, eps: 1e-6}", Optimizer("Lamb", {"eps": 1e-6})),
    ],
)
def test_optimizers(written, optimizer):
    program = one(f"{NET}step: train\noptimizer: {written}").program
    assert (program.optimizer, program.training) == (optimizer, True)


def test_settings_beside_parallel_reach_the_program():
    settings = "search: {a: 1}\nspeed_up: {b: true}\nrepeat_dim_direct: right\ninterleave: 2\n"
    program = one(f"{NET}{settings}step: grad\ngrad: all\nsens: input").program
    assert (program.search, program.speed_up) == ({"a": 1}, {"b": True})
    assert (program.repeat_dim_direct, program.interleave) == ("right", 2)
    assert (program.grad, program.sens) == ("all", "input")


def test_a_mesh_for_each_operand_and_output():
    sharding = "mesh: [{a: 8}, {b: 8}], layout: [[a]], out_layout: [[b]]"
    layer = one(f"layers: {{y: {{op: A, {sharding}}}}}").program.main.layers["y"]
    assert (layer.meshes, layer.layout, layer.out_layout) == (
        ({"a": 8}, {"b": 8}),
        (("a",),),
        (("b",),),
    )


def test_precision():
    program = one(f"{NET}step: train\namp: O2\nloss_scale: {{value: 64, dynamic: true}}").program
    assert (program.amp, program.loss_scale) == (MixedPrecision("O2"), LossScale(64, True))


@pytest.mark.parametrize(
    ("settings", "strategy"),
    [
        ("parallel_mode: auto_parallel, full_batch: false", None),
        ("parallel_mode: data_parallel", None),
        ("parallel_mode: 1, dataset_strategy: [[8, 1]]", ((8, 1),)),
        (
            "parallel_mode: 1, dataset_strategy: [[dp, null]]",
            {"mesh": {"dp": 2, "mp": 4}, "layout": (("dp", None),)},
        ),
    ],
)
def test_dataset_strategy(settings, strategy):
    program = with_parallel(f"{{device_num: 8, {settings}}}").program
    assert program.parallel.get("dataset_strategy") == strategy


@pytest.mark.parametrize(
    ("settings", "ranks"),
    [
        ("global_rank: 3", (3,)),
        ("global_rank: [5, 1, 5]", (1, 5)),
        ("global_rank: all", tuple(range(8))),
        ("pipeline_stages: 4", (0, 2, 4, 6)),
    ],
)
def test_ranks(settings, ranks):
    case = with_parallel(f"{{parallel_mode: 1, device_num: 8, {settings}}}")
    assert case.ranks == ranks
    assert "global_rank" not in case.program.parallel


def test_a_mindformers_section_loses_its_files_with_a_warning():
    case = one(MINDFORMERS + TENSORS + LAYERS)
    assert case.program.parallel["parallel_mode"] == "semi_auto_parallel"
    assert "ckpt" not in repr(case.program)
    assert "dataset_strategy" not in case.program.parallel
    assert [warning.place.line for warning in case.warnings] == [7, 9, 10]


@pytest.mark.parametrize(
    ("written", "mode"), [(0, "data_parallel"), ("MANUAL_PARALLEL", "stand_alone")]
)
def test_the_other_modes_of_mindformers_drop_full_batch(written, mode):
    case = one(MINDFORMERS.replace("mode: 1", f"mode: {written}") + TENSORS + LAYERS)
    assert case.program.parallel["parallel_mode"] == mode
    assert "full_batch" not in case.program.parallel
    assert "`full_batch` has no effect" in case.warnings[0].message


def test_pipeline_config_gets_both_keys_that_mindspore_wants():
    case = with_parallel("{pipeline_stages: 2, pipeline_config: {pipeline_interleave: true}}")
    wanted = {"pipeline_interleave": True, "pipeline_scheduler": "1f1b"}
    assert case.program.parallel["pipeline_config"] == wanted


def test_tensors():
    program = one(
        """
        inputs:
          z: [null, {divisor: 8}, 4]
          ids: {shape: [2], dtype: Int32, init: {randint: [0, 5]}}
          axis: {value: [0, sum]}
        consts: {one: {shape: [], init: ones}, table: {shape: [1, 2], init: [[1, 2.5]]}}
        layers: {y: {op: A, args: [z]}}
        """
    ).program
    assert list(program.inputs.items()) == [
        ("z", Tensor((Dynamic(), Dynamic(8), 4))),
        ("ids", Tensor((2,), "int32", Random("randint", (0, 5)))),
        ("axis", Plain((0, "sum"))),
    ]
    assert [const.init for const in program.main.consts.values()] == [1, ((1, 2.5),)]


def test_a_string_is_a_name_in_args_and_text_in_attrs():
    values = "[u.1, 2, null, [x], {list: [1]}, {dtype: fp16}, {text: sum}]"
    program = one(
        f"{TENSORS}layers: {{y: {{op: A, args: {values}, attrs: {{a: {values}}}}}, u: {{op: B}}}}"
    ).program
    rest = (ListOf((1,)), DType("float16"), "sum")
    assert program.main.layers["y"].args == (Ref("u", (1,)), 2, None, (Ref("x"),), *rest)
    assert program.main.layers["y"].attrs["a"] == ("u.1", 2, None, ("x",), *rest)
    assert decode(encode(program)) == program


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("lambda * 1e-3 + -2", Operation("+", (Operation("*", (Ref("lambda"), 0.001)), -2))),
        ("-u.1 >= ｘ", Operation(">=", (Operation("neg", (Ref("u", (1,)),)), Ref("ｘ")))),
        ("$n ** 2", Operation("**", (-3, 2))),
        (
            "ｘ[..., None, 1:]",
            Operation(
                "index", (Ref("ｘ"), (Operation("..."), None, Operation("slice", (1, None, None))))
            ),
        ),
    ],
)
def test_expr(text, tree):
    names = "vars: {n: -3}\ninputs: {lambda: [1], ｘ: [1]}\n"
    case = one(f"{names}layers: {{u: {{op: A}}, y: {{expr: '{text}'}}}}")
    assert case.program.main.layers["y"].args == (tree,)


def test_data_flow_orders_the_layers_however_long_the_chain():
    chain = [f"  a{i}: {{op: ReLU, args: [a{i + 1}]}}\n" for i in range(3000)]
    main = one("inputs: {a3000: [1]}\nlayers:\n" + "".join(chain)).program.main
    assert list(main.layers) == [f"a{i}" for i in reversed(range(3000))]
    assert main.outputs == (Ref("a0"),)


@pytest.mark.parametrize("name", ["层 1", "a.b", "x'); import os #", "self", "1", "null", "a[0]"])
def test_any_name_works(name):
    case = one(
        f'params: {{"{name}": [1]}}\nlayers: {{y: {{op: A, args: ["{name}"]}}}}\n'
        f'expect: {{slices: {{"{name}": [1]}}}}'
    )
    assert case.program.main.layers["y"].args == (Ref(name),)
    assert case.source.layer_keys(name) == ("params", name)


SIZED = """\
vars: {n: 4, wide: 2*$n}
inputs: {x: [1]}
cells:
  inner: {inputs: [h], params: {w: [$wide]}, layers: {y: {op: Mul, args: [h, w]}}}
  outer: {inputs: [h], layers: {part: {cell: inner, args: [h]}}}
layers:
  a: {cell: outer, args: [x]}
  b: {cell: outer, args: [a], vars: {n: $n + 1}}
  c: {cell: outer, args: [b], vars: {n: 4}, repeat: 2}
"""


def test_a_cell_has_one_key_for_each_meaning_of_its_vars():
    program = one(SIZED).program
    assert [layer.target for layer in program.main.layers.values()] == ["outer", "outer#2", "outer"]
    assert program.cells["outer#2"].layers["part"].target == "inner#2"
    assert [program.cells[key].params["w"].tensor.shape for key in ("inner", "inner#2")] == [
        (8,),
        (10,),
    ]


def test_a_shared_cell_can_have_only_one_meaning():
    found = problems(SIZED.replace("inner: {", "inner: {shared: true, "))
    assert "is shared, but its layers give it different `vars`" in said(found[0])


@pytest.mark.parametrize(
    ("path", "keys"),
    [
        ("b.part.y", ("cells", "inner", "layers", "y")),
        ("c.1.part.w", ("cells", "inner", "params", "w")),
        ("c.1", ("layers", "c")),
        ("a.part.y.matmul", ("cells", "inner", "layers", "y")),
        ("x", ("inputs", "x")),
        ("nothing", ()),
    ],
)
def test_layer_keys(path, keys):
    assert one(SIZED).source.layer_keys(path) == keys


def test_expectations():
    case = one(
        f"{PARALLEL}{TENSORS}{BLOCK}"
        "layers: {b: {cell: block, args: [x], repeat: 2}, d: {nn: Dense, args: [b]}}\n"
        "expect:\n"
        "  slices: {b.*.w: [4, 4], d.weight: null, '*.bias': [1]}\n"
        "  numerics: {rtol: 1e-3}\n"
        "  ranks: {4: {collectives: [{op: AllReduce, layer: b.1, ranks: [4, 5]}]}}\n"
    )
    everywhere, fourth = case.expect.plans
    assert everywhere.slices == {"b.*.w": (4, 4), "d.weight": None, "*.bias": (1,)}
    assert fourth.collectives == (CollectivePattern("AllReduce", "b.1", None, (4, 5)),)
    assert (case.ranks, case.expect.numerics) == ((0, 4), Tolerance(rtol=0.001))
    assert case.source.place((*fourth.keys, "collectives", 0, "layer")).column == 52


def test_marks():
    case = one(
        NET
        + "vars: {n: 2}\nskip: {reason: a, if: $n > 2}\nxfail: {reason: n is $n, mindspore: '<3'}"
    )
    assert (case.skip, case.xfail) == (None, Mark("n is 2", "<3"))


def test_imports_are_looked_for_beside_the_file_first(tmp_path):
    text = f"{TENSORS}layers: {{y: {{import: 'a.b:C', args: [x]}}}}"
    case = one(text, file=str(tmp_path / "case.yaml"), allow_import=True)
    assert case.program.import_paths[0] == str(tmp_path)
    assert one(NET, allow_import=True).program.import_paths == ()
