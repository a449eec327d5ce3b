"""Each mistake is reported once, at its place (marked `¦`), with its cause and fix."""

import pytest

from case.texts import BLOCK, LAYERS, NET, PARALLEL, TENSORS, problems, said, valid
from shardcase.case import Case, load_text

HEAD = PARALLEL + TENSORS
CALLS = "mode: pynative\ninputs: {x: [2, 32]}\n" + BLOCK


def layer(text, more=""):
    return f"{HEAD}mesh: {{dp: 2, mp: 4}}\n{more}layers:\n  y: {text}\n"


def tensor(text, section="inputs"):
    return f"{section}:\n  x: {text}\nlayers: {{y: {{op: ReLU, args: [x]}}}}\n"


def parallel(text):
    return f"parallel: {text}\n{TENSORS}{LAYERS}"


def expect(text):
    return f"{NET}expect: {text}\n"


MISTAKES = [
    # YAML
    ("¦", "the file is empty"),
    ("¦# only a comment\n", "the file is empty"),
    ("¦- a\n- b\n", "must be a map, not a list"),
    ("layers:\n¦\ty: {op: ReLU}\n", "a tab indents this line; indent with spaces"),
    (NET + "¦inputs: {z: [1]}\n", "duplicate key `inputs`: it is already on line 2"),
    (HEAD + "layers: ¦{y: {op: ReLU}\nstep: train\n", "missing comma or `}`"),
    (NET + "description: ¦'open\n", "missing comma or quote"),
    (NET + "description: a¦: b\n", "quote text that holds `: `"),
    (NET + "¦step：train\n", "replace the full-width `：`"),
    (NET + "description: a¦\x07\n", "U+0007"),
    ("¦step:\xa0train\n" + NET, "replace the no-break space"),
    ("¦```yaml\n" + NET + "```\n", "remove this Markdown fence"),
    (NET + "step: ¦ｔｒａｉｎ\n", "did you mean `train`?"),
    (NET + "tags: ¦*none\n", "names no anchor"),
    (NET + "tags: &loop [¦*loop]\n", "names no anchor that ends before it"),
    (NET + "description: ¦!!python/name:os.system ''\n", "is not supported"),
    (layer("{expr: x¦[0]}"), "quote an `expr` that indexes"),
    (layer("{op: ReLU, args: [x], strategy: ¦((1, 1), (1, 1))}"), "`[[1, 1], [1, 1]]`"),
    (layer("{op: ReLU, strategy: ¦((2,), (4,)), args: [x]}"), "torn"),
    (layer("{op: ReLU, args: [x], strategy: [¦(2, 4)]}"), "torn"),
    (layer("{op: ReLU, args: [x], strategy: ¦((2,),)}"), "torn"),
    (layer("{op: ReLU, args: [x], ¦stage:1}"), "put a space after the colon"),
    # Keys and types
    (NET + "¦expcet: {}\n", "unknown key `expcet`; did you mean `expect`?"),
    (HEAD + "¦layer: {y: {op: ReLU, args: [x]}}\nexpect: {strategies: {y: [[1]]}}", "`layers`?"),
    ("¦input: {x: [1]}\nlayers: {y: {op: ReLU, args: [x]}}", "did you mean `inputs`?"),
    (NET + "¦device_num: 8\n", "put it under `parallel`"),
    (NET + "format: ¦2\nnew_key: 1\n", "upgrade shardcase"),
    (NET + "step: ¦trian\n", "did you mean `train`?"),
    (NET + "training: ¦yes\n", "write `true` or `false`"),
    (NET + "soc: ¦asend910b\n", "did you mean `ascend910b`?"),
    (layer("{expr: 1 + 2, ¦repeat: 2}"), "has no operand"),
    (layer("{op: Cast, args: [x, {dtype: ¦[1]}]}"), "must be a name"),
    (NET + "timeout: ¦0\n", "more than 0"),
    (NET + "skip: ¦true\n", "`skip` must be text"),
    (NET + "skip: ¦{mindspore: '>=2.9'}\n", "`reason` is missing"),
    (NET + "skip: {¦reasn: slow}\n", "did you mean `reason`?"),
    (NET + "xfail: {reason: r, mindspore: ¦newer}\n", "not a version condition"),
    (NET + "¦optimizer: Adam\n", "no effect without `step: train`"),
    (NET + BLOCK + "¦calls: [{cell: block}]\nmatrix: {n: [1]}", "without `mode: pynative`"),
    (HEAD + "layers: {<map>: {op: ¦1}}", "`op` must be text"),
    (layer('{op: ReLU, args: [x], layout: (("dp", "mp"¦),)}'), "tears this Python tuple apart"),
    (layer("{cell: a}", "cells: {a: ¦$none}\n"), "unknown var `$none`"),
    (
        layer("{cell: block, args: [x], ¦parameter_plan: {w: [2, 1]}}", BLOCK),
        "without a `strategy`",
    ),
    (
        layer(
            "{cell: block, args: [x], layout: [[a]], mesh: [{a: 2}], ¦parameter_plan: {w: [a]}}",
            BLOCK,
        ),
        "axes of the layer's one `mesh`",
    ),
    (
        layer("{cell: block, args: [x], strategy: [[2]], parameter_plan: {w: [¦np]}}", BLOCK),
        "unknown mesh axis `np`",
    ),
    (NET + "vars: {n: 1}\nskip: {reason: r, if: ¦n > 1}", "uses no `$var`; write `$n`"),
    (NET + "¦micro_batches: 2\n", "no effect without `pipeline_stages`"),
    (NET + "¦grad: params\n", "no effect without `step: grad`"),
    (NET + "step: train\nloss_scale: {value: 8, ¦window: 5}\n", "add `dynamic: true`"),
    ("¦" + HEAD, "the case has no `layers`"),
    # Tensors
    (tensor("¦16"), "`x` must be a list or a map, not 16"),
    (tensor("[16, ¦-1]"), "a dynamic dimension is `null`"),
    (tensor("[16, ¦1.5]"), "must be a whole number"),
    (tensor("[16, ¦hidden]"), "a var is written `$hidden`"),
    (tensor("{shape: [2], dtype: ¦flaot32}"), "did you mean `float32`?"),
    (tensor("¦{dtype: int32}"), "has no `shape`"),
    (tensor("{shape: [2], init: ¦[1, 2, 3]}"), "`init` has the shape [3], but `shape` is [2]"),
    (tensor("{shape: [2, 1], init: [[1], ¦[2, 3]]}"), "another shape than the first"),
    (tensor("{shape: [2], init: ¦one}"), "did you mean `ones`?"),
    (tensor("{shape: [2], init: {randint: ¦[3, 3]}}"), "a low and a higher bound"),
    (tensor("{shape: [2], dtype: int8, init: ¦300}"), "300 does not fit into int8"),
    (tensor("{value: 1, ¦shape: [2]}"), "no effect beside `value`"),
    (tensor("[¦null, 2]", "params"), "only an input can have a dynamic dimension"),
    (tensor("{shape: [2], ¦requires_grad: false}"), "unknown key `requires_grad`"),
    # Layers
    (layer("{op: MatMul, args: [x, ¦ww]}"), "unknown name `ww`; did you mean `w`?"),
    (layer("{op: ReduceSum, args: [x, ¦sum]}"), "`{text: sum}`"),
    (layer("{op: ReLU, args: [¦x.0]}"), "`x` is one tensor"),
    (layer("{op: ReLU, args: [x, ¦{tuple: [1]}]}"), "not a literal"),
    (layer("{op: ReLU, args: [x], ¦stratgy: [[1, 1]]}"), "did you mean `strategy`?"),
    (layer("{op: MatMul, args: [x, w], ¦transpose_b: true}"), "goes under `attrs`"),
    (layer("{op: ReLU, args: [x], strategy: [[1, ¦two]]}"), "must be a whole number"),
    (layer("{op: ReLU, args: [x], strategy: ¦[2, 4]}"), "one list for each operand"),
    (layer("{op: ReLU, args: ¦x}"), "`args` must be a list"),
    (layer("{op: ¦P.ReLU(), args: [x]}"), "write `ReLU`"),
    (layer("{op: ReLU, ¦nn: ReLU, args: [x]}"), "both `op` and `nn`"),
    (layer("¦ReLU"), "`y` must be a map"),
    (HEAD + "layers: {¦y: {args: [x]}}", "does not say what it is"),
    (HEAD + "layers: {¦x: {op: ReLU, args: [w]}}", "already taken, under `inputs`"),
    (HEAD + "layers: {¦a: {expr: b + 1}, b: {expr: a + x}}", "a cycle: a -> b -> a"),
    (layer("{expr: x + 1, ¦strategy: [[1, 1]]}"), "no effect on an `expr` layer"),
    (layer("{expr: ¦x + z}"), "unknown name `z`"),
    (layer("{expr: ¦x +}"), "not a valid `expr`"),
    (layer("{expr: ¦print(x)}"), "can't call a function"),
    (layer("{expr: ¦x.__class__}"), "can't read an attribute"),
    (layer("{expr: ¦\"x + 'a'\"}"), "can't hold this constant"),
    (layer("{nn: Dense, args: [x], strategy: ¦[[1, 1]]}"), "is a map, not a list"),
    (layer("{fn: ¦os.system, args: [x]}"), "not a public function"),
    (layer("{fn: ¦Tensor.__class__, args: [x]}"), "not a public function"),
    (layer("{import: ¦'models:Block', args: [x]}"), "--allow-import"),
    (layer("{op: ReLU, args: [x], layout: [[¦[], mp]]}"), "write `null`"),
    (layer("{op: ReLU, args: [x], layout: [[dp, ¦tp]]}"), "the mesh has `dp`, `mp`"),
    (layer("{op: ReLU, args: [x], layout: [[dp, ¦4]]}"), "go under `strategy`"),
    (layer("{op: ReLU, args: [x], ¦mesh: {a: 8}}"), "without a `layout`"),
    (HEAD + "layers: {y: {op: ReLU, args: [x], ¦layout: [[dp]]}}", "needs a `mesh`"),
    (layer("{op: ReLU, args: [x], repeat: 3, stage: ¦[0, 1]}"), "lists 2 stages"),
    (
        layer("{op: A, repeat: 2, stage: [0, ¦5]}").replace("8}", "8, pipeline_stages: 2}"),
        "no stage 5",
    ),
    (NET + "outputs: [¦z]\n", "unknown name `z`"),
    (NET + "step: train\noutputs: ¦[y, x]\n", "exactly one output"),
    # Cells and calls
    (layer("{cell: ¦blok, args: [x]}", BLOCK), "did you mean `block`?"),
    (layer("{cell: block, args: ¦[x, x]}", BLOCK), "takes 1 argument, but gets 2"),
    (layer("{cell: block, args: [x], vars: {¦n: 1}}", BLOCK), "does not use `$n`"),
    (layer("{cell: a}", "cells: {a: {layers: {b: {cell: ¦a}}}}\n"), "a cycle: a -> a"),
    (NET + BLOCK.replace("[h, w]", "[h, ¦x]"), "unknown name `x`"),
    (BLOCK.replace("params", "¦param"), "did you mean `params`?"),
    (CALLS.replace("pynative", "¦pynative"), "needs `calls`"),
    (CALLS + "calls: [{cell: block, args: [x], ¦sens: 1}]", "no effect without `grad`"),
    (CALLS + "calls: [{cell: block, args: [x], expect: [¦a]}]", "must be a number"),
    (CALLS + "calls: [{cell: block, args: [x]}]\nexpect: {¦collectives: {}}", "`pynative`"),
    (TENSORS + BLOCK + "¦calls: [{cell: block, args: [x]}]", "needs `mode: pynative`"),
    # parallel
    (parallel("{¦device_nums: 8, global_rank: 3}"), "did you mean `device_num`?"),
    (parallel("{parallel_mode: ¦semi_auto}"), "did you mean `semi_auto_parallel`?"),
    (parallel("{parallel_mode: ¦4}"), "`parallel_mode` must be"),
    (parallel("{device_num: ¦'8'}"), "a whole number, not the text `8`"),
    (parallel("{device_num: ¦true}"), "a whole number, not true"),
    (parallel("{device_num: 8, global_rank: [0, ¦8]}"), "ranks count from 0 to 7"),
    (parallel("{pipeline_config: {pipeline_scheduler: ¦gpip}}"), "did you mean `gpipe`?"),
    # Vars
    (tensor("[¦$hiden]") + "vars: {hidden: 4}", "did you mean `$hidden`?"),
    (tensor("[¦$n / 4]") + "vars: {n: 6}", "6 / 4 is not a whole number"),
    (tensor("[¦4 // $n]") + "vars: {n: 0}", "divides by zero"),
    (tensor("[¦2 * $n]") + "vars: {n: [1]}", "needs numbers, not a list"),
    (tensor("[$a]") + "vars: {a: $b, b: ¦$a}", "vars form a cycle"),
    (NET + "vars: {a: $b, b: ¦$a}", "a cycle: `a`, `b`"),
    (NET + "vars: {a: ¦2*$b}", "unknown var `$b`"),
    (NET + "vars: {¦$n: 1}", "write `n`"),
    (NET + "matrix: {n: ¦4}", "must be a list of values"),
    (NET + "matrix: {n: [1, ¦1]}", "duplicate value"),
    (NET + "matrix: {n: [1], where: [¦n == 1]}", "write `$n`"),
    (NET + "matrix: {n: [1], where: [¦$n = 1]}", "is not a condition"),
    (NET + "matrix: {n: [1], where: [¦$n + 1]}", "not true or false"),
    (NET + "matrix: {n: [1], where: ¦[$n > 1]}", "no combination"),
    (NET + "cases: ¦[a, b]", "must map names to overrides"),
    (NET + "cases: {a: ¦1}", "must be a map of overrides"),
    (NET + "cases: {a: {layers: {y: {args: [x, ¦v]}}}}", "unknown name `v`"),
    (layer("{cell: block, args: [$n]}", "include: [¦nowhere.yaml]\n"), "there is no file"),
    # Expectations
    (expect("{slices: {¦ww: [1]}}"), "`ww` names no parameter; did you mean `w`?"),
    (expect("{strategies: {¦b.*: [[1]]}}"), "matches no layer"),
    (expect("{strategies: {¦w: [[1]]}}"), "names no layer"),
    (expect("{¦slices: {}}"), "checks nothing"),
    (expect("{¦collectives: []}"), "write `collectives: {}`"),
    (expect("{¦collectives: null}"), "write `collectives: {}`"),
    (expect("{¦error: }"), "checks nothing"),
    (expect("{error: ¦''}"), "would match any refusal"),
    (expect("{error: ¦'a('}"), "not a valid regular expression"),
    (expect("{error: divisible, ¦slices: {w: [1]}}"), "can't hold beside `error`"),
    (expect("{error: divisible, ¦numerics: true}"), "can't hold beside `error`"),
    (expect("{collectives: {¦Allreduce: 1}}"), "did you mean `AllReduce`?"),
    (expect("{collectives: {AllReduce: ¦-1}}"), "at least 0"),
    (expect("{collectives: [{layer: ¦z, count: 0}]}"), "names no layer or parameter"),
    (expect("{collectives: [{ranks: [0, ¦9]}]}"), "there is no rank 9"),
    (expect("{ranks: {¦8: {collectives: {}}}}"), "there is no rank 8"),
    (expect("{ranks: {4: {slices: {¦v: null}}}}"), "names no parameter"),
    (expect("{ranks: {¦last: {collectives: {}}}}"), "is not a rank"),
    (expect("{when: [¦{collectives: {}}]}"), "`if` is missing"),
    (expect("{when: [¦{if: true}]}"), "expects nothing"),
    (expect("{when: [{if: false, ¦slice: {}}]}"), "did you mean `slices`?"),
    (layer("{cell: block, args: [x], repeat: 2}", BLOCK) + "expect: {slices: {¦y.2.w: [1]}}", "no"),
]


@pytest.mark.parametrize(("marked", "words"), MISTAKES, ids=[words for _, words in MISTAKES])
def test_a_mistake_is_reported_once_at_its_place(marked, words):
    before = marked[: marked.index("¦")].split("\n")
    (problem,) = problems(marked.replace("¦", ""))
    assert words in said(problem)
    assert (problem.place.line, problem.place.column) == (len(before), len(before[-1]) + 1)


def test_mistakes_of_every_kind_are_reported_together_in_the_order_of_the_file():
    found = problems(
        "parallel: {parallel_mode: semi, device_num: 8}\n"
        "inputs: {x: {shape: [2], dtype: flaot32}, z: [$n]}\n"
        "layers:\n"
        "  a: {op: ReLU, args: [xx], stratgy: [[1]]}\n"
        "  a: {op: ReLU}\n"
        "  b: {expr: c + z}\n"
        "  c: {expr: b + 1}\n"
        "expect: {collectives: {Allreduce: 1}}\n"
    )
    assert [problem.place.line for problem in found] == [1, 2, 2, 4, 4, 5, 6, 8]


@pytest.mark.parametrize("mistake", ["{step: trian}", "{step: grad, step: train}", "7"])
def test_a_mistake_in_one_case_leaves_the_others(mistake):
    cases = load_text(f"{NET}cases:\n  a: {{}}\n  b: {mistake}\n  c:\n")
    assert [isinstance(case, Case) for case in cases] == [True, False, True]


def test_a_syntax_error_leaves_the_other_documents():
    first, broken, wrong, last = load_text(f"{NET}---\nlayers: [\n---\n{NET}step: x\n---\n{NET}")
    assert (first.id, last.id, last.program) == ("case.yaml::1", "case.yaml::4", first.program)
    assert "not valid YAML" in broken.problems[0].message
    assert wrong.problems[0].place.line == 12


@pytest.mark.parametrize(
    "text",
    [
        layer("{op: MatMul, args: [x, w], strategy: [[1, 1], [1, 7]]}"),
        layer("{op: MatMul, args: [x, w], strategy: [[0, -1, 64]]}"),
        layer("{op: MatMul, args: [x, w], layout: [[dp, dp, dp]]}"),
        layer("{op: MatMul, args: [x, w], out_strategy: [[1, 8]]}"),
        layer("{op: NoSuchOperator, args: [x], attrs: {unheard_of: 1}}"),
        parallel("{parallel_mode: semi_auto_parallel, device_num: 3, pipeline_stages: 4}"),
        parallel("{parallel_mode: data_parallel, device_num: 8, full_batch: true}"),
    ],
)
def test_what_is_legal_is_left_to_the_compiler(text):
    assert valid(text)
