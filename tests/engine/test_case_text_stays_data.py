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


@pytest.mark.parametrize(
    "layer",
    [
        "{op: Custom, args: [x], attrs: {func: 'library.so:f', func_type: aot}}",
        "{op: TensorDump, args: [{text: file}, x]}",
        "{op: ReLU, args: [x], prim_attrs: {name: PyExecute}}",
        "{nn: GraphCell, args: [x]}",
    ],
)
def test_operators_that_run_code_or_write_files_are_invalid(judge, layer):
    assert judge(HEAD + f"layers: {{y: {layer}}}").outcome == "invalid"


def test_a_fault_in_imported_code_is_no_refusal(judge, tmp_path):
    (tmp_path / "broken.py").write_text("def Block():\n    return undefined\n")
    text = HEAD + "layers: {y: {import: 'broken:Block', args: [x]}}\nexpect: {error: .}"
    result = judge(text, file=str(tmp_path / "case.yaml"), allow_import=True)
    assert result.outcome == "invalid"
    assert "raised NameError in broken.py" in result.problems[0].message
