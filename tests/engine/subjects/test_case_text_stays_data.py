"""Nothing in a case file runs as code, unless `import` is allowed."""

import json

import pytest

HEAD = "parallel: {parallel_mode: semi_auto_parallel, device_num: 8}\ninputs: {x: [16, 32]}\n"


@pytest.mark.parametrize("name", ["self", "construct", "class", "权重", "a b'); raise Exception('"])
def test_any_name_is_only_a_name(judge, name):
    layer, weight = json.dumps(name), json.dumps(f"{name}_w")
    result = judge(
        HEAD + f"params: {{{weight}: [32, 8]}}\n"
        f"layers: {{{layer}: {{op: MatMul, args: [x, {weight}], strategy: [[1, 8], [8, 1]]}}}}\n"
    )
    (plan,) = result.plans
    assert plan.slices == {f"{name}_w": (4, 8)}
    assert [collective.layer for collective in plan.collectives] == [name]


def test_text_in_arguments_reaches_the_operator_as_text(judge, tmp_path):
    payload = json.dumps(f"__import__('pathlib').Path('{tmp_path}/ran').touch()")
    result = judge(HEAD + f"layers: {{y: {{op: Add, args: [x, {{text: {payload}}}]}}}}")
    assert result.outcome == "failed"
    assert not (tmp_path / "ran").exists()


KIND = "can run code or use files"
NAMES_CODE = "can name code or a file"
AOT = "{func_type: aot, func_name: 'library.so:f', cpp_infer_shape: true}"


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        ("{op: Custom, args: [x], attrs: {func: 'library.so:f', func_type: aot}}", KIND),
        (f"{{op: _CustomExt, args: [[x]], attrs: {{func: f}}, prim_attrs: {AOT}}}", KIND),
        ("{op: TensorDump, args: [{text: file}, x]}", KIND),
        ("{op: ScalarSummary, args: [{text: tag}, x]}", KIND),
        ("{op: PyExecute, args: [{text: 'print(1)'}]}", KIND),
        ("{op: Morph, args: [x], attrs: {fn: f, infer_shape: f, infer_dtype: f}}", KIND),
        ("{nn: GraphCell, args: [x]}", KIND),
        # Only the built primitive tells that it works outside the graph.
        (
            "{op: Dequeue, args: [x], attrs: {output_type: 1, output_shape: 1, queue_name: q}}",
            KIND,
        ),
        ("{op: _TensorScatterOp, args: [x], attrs: {name: CustomExt}}", "another operator"),
        ("{op: ReLU, args: [x], prim_attrs: {name: PyExecute}}", "part of every primitive"),
        (f"{{op: ReLU, args: [x], prim_attrs: {AOT}}}", NAMES_CODE),
        ("{op: ReLU, args: [x], prim_attrs: {fn_id: 0}}", NAMES_CODE),
        ("{op: ReLU, args: [x], prim_attrs: {unheard_of: [/lib/a.so]}}", "looks like a path"),
        ("{op: Add, args: [x, {text: a/../../b}]}", "looks like a path"),
        ("{fn: ops.tensordump, args: [{text: file}, x]}", "no function"),
        ("{fn: Tensor.clamp, args: [x], attrs: {'min=print(1), max': 1}}", "be a keyword"),
    ],
)
def test_what_can_run_code_or_use_files_is_invalid(judge, layer, words):
    result = judge(HEAD + f"layers: {{y: {layer}}}\nexpect: {{error: .}}")
    assert result.outcome == "invalid"
    assert words in result.problems[0].message


@pytest.mark.parametrize(
    "layer",
    [
        "{op: ReLU, args: [x], prim_attrs: {side_effect_io: true, note: a/b}}",
        "{op: Print, args: [{text: 'x is...'}, x]}",
        "{nn: TripletMarginWithDistanceLoss, args: [x, x, x], attrs: {distance_function: null}}",
    ],
)
def test_what_only_looks_like_it_stays_valid(judge, layer):
    result = judge(f"inputs: {{x: [16, 32]}}\nlayers: {{y: {layer}}}")
    assert result.outcome == "passed"


UNSEEN = """
from mindspore import ops
from shardcase.engine.subjects.layers import catalog
from shardcase.engine.subjects.layers import safety

class Writer(ops.Primitive):
    def __init__(self, out_path):
        raise AssertionError("the constructor ran")

class Reader(ops.Primitive):
    def __call__(self, x, file_name): ...

class Harmless(ops.Custom): ...

class Alias(ops.Primitive):
    def __init__(self):
        super().__init__("PyInterpret")

def Check():
    assert all(map(safety.is_unsafe, (Writer, Reader, Harmless)))
    assert safety.is_unsafe_primitive(Alias())
    # Nearly all that MindSpore has must stay usable.
    known = {**catalog.operators(), **catalog.nn_layers(), **catalog.optimizers()}
    assert sum(map(safety.is_unsafe, known.values())) < 40 < 1000 < len(known)
    return catalog.nn_layers()["ReLU"]()
"""


def test_operators_that_we_have_never_seen_are_judged(judge, tmp_path):
    (tmp_path / "unseen.py").write_text(UNSEEN)
    text = HEAD + "layers: {y: {import: 'unseen:Check', args: [x]}}"
    result = judge(text, file=str(tmp_path / "case.yaml"), allow_import=True)
    assert (result.outcome, result.problems) == ("passed", ())


def test_a_fault_in_imported_code_is_no_refusal(judge, tmp_path):
    (tmp_path / "broken.py").write_text("def Block():\n    return undefined\n")
    text = HEAD + "layers: {y: {import: 'broken:Block', args: [x]}}\nexpect: {error: .}"
    result = judge(text, file=str(tmp_path / "case.yaml"), allow_import=True)
    assert result.outcome == "invalid"
    assert "raised NameError in broken.py" in result.problems[0].message
