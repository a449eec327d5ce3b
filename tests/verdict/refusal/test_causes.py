"""A refusal names the real cause, or says that it is not known. It never blames another layer."""

import pytest

from shardcase.api import load

PARALLEL = "parallel: {parallel_mode: semi_auto_parallel, device_num: 4%s}\n"
TENSORS = "inputs: {x: [8, 8]}\nparams: {w: [8, 8], v: [8, 8], g: [8]}\n"


def case(*layers, rest="", parallel="", tensors=TENSORS):
    body = "".join(f"  {layer}\n" for layer in layers)
    return f"{PARALLEL % parallel}{tensors}{rest}layers:\n{body}"


def pipeline(*layers, rest=""):
    first = "a: {op: MatMul, args: [x, w], stage: 0}"
    return case(first, *layers, rest=f"step: train\n{rest}", parallel=", pipeline_stages: 2")


NORM = "n: {op: LayerNorm, args: [x, g, g]}"
LAZY_CELL = """\
cells:
  block:
    lazy_inline: true
    inputs: [h]
    params: {u: [8, 8]}
    layers: {y: {op: MatMul, args: [h, u]}}
"""

# The case; the start of its line, and what stands at the caret; our words; the fix.
CAUSES = {
    "two splits that each work alone": (
        case(
            "rows: {op: Gather, args: [w, ids, 0], strategy: [[2, 1], [1, 2]]}",
            tensors="inputs: {ids: {shape: [4, 8], dtype: int32}}\nparams: {w: [8, 8]}\n",
        ),
        ("rows:", "2]]}"),
        "can't split `ids` [4, 8] along dimension 1 while it splits `w` [8, 8] along dimension 0",
        "try [[2, 1], [1, 1]] or [[1, 1], [1, 2]]",
    ),
    "stage without a parameter": (
        pipeline("act: {op: Tanh, args: [a], stage: 1}", "loss: {op: ReduceMean, args: [act]}"),
        ("act:", "1}"),
        "no trainable parameter that belongs to stage 1, the stage of layer `act`",
        "move a layer with a trainable parameter into stage 1, or use fewer stages",
    ),
    "stage that ends in a Reshape": (
        pipeline(
            "fold: {op: Reshape, args: [a, [-1, 2, 4]]}",
            "flat: {op: Reshape, args: [fold, [-1, 8]], stage: 1}",
            "y: {op: MatMul, args: [flat, v]}",
        ),
        ("fold:", "Reshape"),
        "a stage may not end in a Reshape",
        "give layer `fold` `stage: 1`, so that it starts the next stage",
    ),
    "lazy cell in a pipeline": (
        pipeline(
            "blocks: {cell: block, args: [a], repeat: 4, stage: [0, 0, 1, 1]}",
            "loss: {op: ReduceMean, args: [blocks]}",
            rest=LAZY_CELL,
        ),
        ("lazy_inline:", "true"),
        "`lazy_inline` on cell `block` in this pipeline",
        "remove it there, and write `lazy_inline: true` at the top level",
    ),
    "too few micro-batches": (
        pipeline("y: {op: MatMul, args: [a, v], stage: 1}", rest="micro_batches: 1\n"),
        ("micro_batches:", "1"),
        "a pipeline of 2 stages needs at least 2 micro-batches",
        "try `micro_batches: 2`",
    ),
    "type that the default optimizer does not take": (
        case(
            "y: {op: Mul, args: [x, w]}",
            rest="step: train\n",
            tensors="inputs: {x: {shape: [8], dtype: bfloat16}}\n"
            "params: {w: {shape: [8], dtype: bfloat16}}\n",
        ),
        ("step:", "train"),
        "the default optimizer, Momentum, does not take the type bfloat16",
        "try `optimizer: AdamWeightDecay`",
    ),
    "tuple for an operator": (
        case(NORM, "r: {op: ReLU, args: [x]}", "y: {op: Add, args: [r, n]}"),
        ("y:", "n]}"),
        "layer `y` needs one tensor, but gets a tuple of outputs from `n`",
        "write `n.0` for the first output",
    ),
    "tuple among the outputs": (
        case(NORM, "y: {op: ReLU, args: [x]}", rest="outputs: [n, y]\n"),
        ("outputs:", "[n, y]"),
        "the tuple from `n` as one of several outputs",
        "try `outputs: [n.0, y]`",
    ),
    "tuple for a method": (
        case(NORM, "y: {fn: Tensor.sum, args: [n]}"),
        ("y:", "n]}"),
        "layer `y` needs one tensor, but gets a tuple of outputs from `n`",
        "write `n.0` for the first output",
    ),
}


@pytest.mark.parametrize("name", CAUSES)
def test_a_refusal_names_its_cause(judge, name):
    text, (line, at_caret), words, fix = CAUSES[name]
    (problem,) = judge(text).problems
    assert words in problem.message
    assert problem.place.text.strip().startswith(line)
    assert problem.place.text[problem.place.column - 1 :].startswith(at_caret)
    assert problem.fix.endswith(fix)


def test_a_cause_that_no_trial_has_shown_is_not_claimed(judge):
    """A case that expects its refusal gets no trials."""
    result = judge(CAUSES["lazy cell in a pipeline"][0] + "expect: {error: AssignAdd}\n")
    assert result.outcome == "passed"
    assert "can't tell which part is the cause" in result.refusal.message
    assert "layer" not in result.refusal.message


@pytest.mark.parametrize("lazy", ["false", "true"])
def test_a_pipeline_with_loss_scaling_names_its_cause_and_what_works(judge, lazy):
    layers = "y: {op: MatMul, args: [a, v], stage: 1}", "loss: {op: ReduceMean, args: [y]}"
    text = pipeline(*layers, rest=f"loss_scale: 1024\nlazy_inline: {lazy}\n")
    (problem,) = judge(text).problems
    assert problem.place.text == "loss_scale: 1024"
    assert "`repeat_dim_direct: left`" in problem.fix
    assert judge(text + "repeat_dim_direct: left\n").outcome == "passed"


def test_loss_scaling_compiles_with_gradient_accumulation(judge):
    result = judge("""
        parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
        inputs: {x: [4, 8]}
        params: {w: [8, 8]}
        layers: {y: {op: MatMul, args: [x, w], strategy: [[1, 1], [1, 2]]}}
        step: train
        micro_batches: 2
        loss_scale: 1024
        expect: {slices: {w: [8, 4]}}
        """)
    assert result.outcome == "passed"


def test_adamw_is_not_taken_for_adam(judge):
    result = judge("""
        params: {w: [8, 8]}
        layers: {y: {op: ReduceSum, args: [w]}}
        step: train
        optimizer: AdamW
        """)
    assert result.problems[0].fix == "did you mean `AdamWeightDecay`?"


def test_mindspore_is_not_said_to_have_chosen_what_imported_code_set(session, tmp_path):
    (tmp_path / "sharded_inside.py").write_text(
        "from mindspore import nn, ops\n"
        "class Square(nn.Cell):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        "        self.mul = ops.Mul().shard(((1, 4), (1, 4)))\n"
        "    def construct(self, x):\n"
        "        return self.mul(x, x)\n"
    )
    file = tmp_path / "case.yaml"
    layer = "y: {import: 'sharded_inside:Square', args: [x]}"
    file.write_text(case(layer, tensors="inputs: {x: [8, 6]}\n"))
    (loaded,) = load(file, allow_import=True)
    (problem,) = session.judge(loaded).problems
    assert "(6) is not divisible by 4" in problem.message
    assert "layer's own code" in problem.message
    assert "MindSpore chose" not in problem.message


def test_an_output_that_does_not_exist_is_named(judge):
    (problem,) = judge(case(NORM, "y: {op: ReLU, args: [n.3]}")).problems
    assert problem.message == "there is no `n.3`: that tuple has 3 outputs"


def test_a_tuple_beside_a_number_in_an_expr(judge):
    (problem,) = judge(case("n: {op: TopK, args: [x, 2]}", "y: {expr: n / 2}")).problems
    assert problem.fix == "write `n.0` for the first output"


def test_a_mistake_in_imported_python_is_not_blamed_on_an_operand(judge, tmp_path):
    (tmp_path / "too_few.py").write_text(
        "from mindspore import nn\n"
        "class Net(nn.Cell):\n"
        "    def add(self, x, y):\n"
        "        return x + y\n"
        "    def construct(self, x):\n"
        "        return self.add(x)\n"
    )
    text = case("y: {import: 'too_few:Net', args: [x]}")
    (problem,) = judge(text, file=str(tmp_path / "case.yaml"), allow_import=True).problems
    assert problem.message == "MindSpore can't compile the code of layer `y` (too_few:Net)"
