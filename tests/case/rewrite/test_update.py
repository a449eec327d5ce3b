"""The editing of `expect`, on given plans. One test at the end takes them from the compiler."""

import codecs
import json
import os
import resource
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from case.texts import BLOCK, NET, PARALLEL, TENSORS, said
from shardcase.case import Case, load, update_expectations
from shardcase.case.rewrite.budgets import MARK, budgets_of, without_measured_budgets
from shardcase.protocol.plan import Collective, Plan


def plan(rank=0, w=(32, 8), ops=("AllReduce",), **fields):
    collectives = tuple(Collective(op, (0, 1), 8, "forward", "y") for op in ops)
    fields = {"strategies": {"y": ((1, 1), (1, 8))}, "slices": {"w": w}, **fields}
    return Plan(rank, collectives=collectives, **fields)


@pytest.fixture
def update(tmp_path, monkeypatch):
    """Each further argument holds the plans of one case; None leaves that case unselected."""
    monkeypatch.chdir(tmp_path)

    def update(text, *plans):
        path = Path("f.yaml")
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        pairs = zip(load([path]), plans or [[plan()]], strict=True)
        outcome = update_expectations((case, its) for case, its in pairs if its is not None)
        assert all(isinstance(case, Case) for case in load([path]))
        return path.read_bytes() if isinstance(text, bytes) else path.read_bytes().decode(), outcome

    return update


PINNED = (
    "strategies: {y: [[1, 1], [1, 8]]}\n{0}slices: {w: [32, 8]}\n{0}collectives: {AllReduce: 1}"
    "\n{0}max_comm_bytes: 0  # measured by --update"
)


def pinned(indent):
    return " " * indent + PINNED.replace("{0}", " " * indent)


EDITS = [
    (
        "expect:  # 注释\n  slices: { w : [ 32,1 ] }  # why\n",
        "expect:  # 注释\n  slices: { w : [ 32,8 ] }  # why\n",
    ),
    (
        "expect:\n slices:\n  w:\n  - 32 # a\n  - 1 # b\n",
        "expect:\n slices:\n  w:\n  - 32 # a\n  - 8 # b\n",
    ),
    ("expect:\n slices:\n  w:\n  - 1\n# end\n", "expect:\n slices:\n  w: [32, 8]\n# end\n"),
    ("expect:\n slices:\n  w:\n", "expect:\n slices:\n  w: [32, 8]\n"),
    (
        "expect:\n strategies:\n  y: ((1, 1), (8, 1))",
        "expect:\n strategies:\n  y: [[1, 1], [1, 8]]",
    ),
    (
        "vars: {n: 32}\nexpect: {slices: {w: [$n, 1]}}",
        "vars: {n: 32}\nexpect: {slices: {w: [$n, 8]}}",
    ),
    (
        "vars: {s: &s [1]}\nexpect: {slices: {w: *s}}",
        "vars: {s: &s [1]}\nexpect: {slices: {w: [32, 8]}}",
    ),
    ("expect: {collectives: {}} # c", "expect: {collectives: {AllReduce: 1}} # c"),
    ("expect: {collectives: {Send: 2, AllReduce: 3}}", "expect: {collectives: {AllReduce: 1}}"),
    ("expect: {collectives: {Send: 0}}", "expect: {collectives: {Send: 0, AllReduce: 1}}"),
    ("expect:\n collectives:\n  Send: 2\n", "expect:\n collectives:\n  AllReduce: 1\n"),
    (
        "expect:\n collectives:\n  Send: 2 # c\n",
        "expect:\n collectives:\n  Send: 0 # c\n  AllReduce: 1\n",
    ),
    (
        "expect: {collectives: [{op: AllReduce, count: 5}]}",
        "expect: {collectives: [{op: AllReduce, count: 1}]}",
    ),
    (
        "expect:\n collectives:\n - op: Send # c\n",
        "expect:\n collectives:\n - op: Send # c\n   count: 0\n",
    ),
    ("# end", f"expect:\n{pinned(2)}\n# end"),
    ("description: |\n  text\n", f"description: |\n  text\nexpect:\n{pinned(2)}\n"),
    ("expect: {} # c\n", f"expect: # c\n{pinned(2)}\n"),
    ("expect:\n    numerics: true\n", f"expect:\n    numerics: true\n{pinned(4)}\n"),
    ("cases:\n  a:\n", f"cases:\n  a:\n    expect:\n{pinned(6)}\n"),
]


@pytest.mark.parametrize(("before", "after"), EDITS)
def test_only_the_wrong_value_changes(update, before, after):
    text, outcome = update(NET + before)
    assert (text, len(outcome.changed), outcome.skipped) == (NET + after, 1, ())
    assert update(text) == (text, type(outcome)())


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [(codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_BE, "utf-16-be"), (b"", "gbk")],
)
def test_encoding_and_line_ends_stay(update, mark, encoding):
    def saved(text):
        return mark + f"# 注释\n{NET}{text}".replace("\n", "\r\n").encode(encoding)

    assert update(saved(""))[0] == saved(f"expect:\n{pinned(2)}\n")


@pytest.mark.parametrize(
    ("text", "plans", "why"),
    [
        ("", [[]], "it has no plan"),
        ("expect: {error: divisible}", [[plan()]], None),
        ("xfail: a bug\nexpect: {slices: {w: [1]}}", [[plan()]], "marked `xfail`"),
        ("expect: {max_param_bytes: 1}", [[plan(param_bytes=2)]], "yours to raise"),
        ("vars: {n: 1}\nexpect: {slices: {w: [32, $n]}}", [[plan()]], "from vars"),
        ("vars: {s: {w: [1]}}\nexpect: {slices: $s}", [[plan()]], "from vars"),
        ("expect: {slices: {w: &s [1]}}\nconsts: {c: *s}", [[plan()]], "the anchor `&s`"),
        ("expect: {slices: &s {w: [1]}}\nvars: *s\ntimeout: $w[0]", [[plan()]], "an anchor"),
        ("expect:\n slices:\n  w:\n  - 1 # c\n  - 1\n  - 1", [[plan()]], "a comment"),
        ("expect: {slices: {w: [1]}}", [[plan(0), plan(1, w=None)]], "under `ranks`"),
        ("expect: {slices: {'*': [1]}}", [[plan(slices={"w": (1,), "v": (2,)})]], "wildcard"),
        ("matrix: {n: [1, 2]}\nexpect: {slices: {w: [1]}}", [[plan()], None], "was not measured"),
    ],
)
def test_what_cannot_be_written_is_left_with_a_reason(update, text, plans, why):
    after, outcome = update(NET + text, *plans)
    assert (after, outcome.changed) == (NET + text, ())
    assert [why in said(problem) for problem in outcome.skipped] == [True] * bool(why)


def test_cases_that_agree_share_one_edit(update):
    text = NET + "expect: {slices: {w: [1]}}\ncases: {a: , b: }\nmatrix: {n: [1, 2]}"
    after, outcome = update(text, *[[plan()]] * 4)
    assert (after, len(outcome.changed)) == (text.replace("[1]}", "[32, 8]}"), 4)


def test_a_case_that_differs_gets_its_own_expect(update):
    text = (
        NET + "expect: {slices: {w: [32, 8]}, numerics: true}\ncases:\n  a: {}\n  b: {step: grad}\n"
    )
    after, outcome = update(text, [plan()], [plan(w=(4, 64))])
    assert after == text.replace("grad", "grad, expect: {slices: {w: [4, 64]}, numerics: true}")
    assert outcome.changed == ("f.yaml::b",)


def test_an_alias_gives_way_to_the_cases_own_values(update):
    text = NET + "cases:\n  a: {expect: &e {slices: {w: [32, 8]}}}\n  b: {expect: *e}\n"
    assert update(text, None, [plan(w=(4,))])[0] == text.replace("*e", "{slices: {w: [4]}}")


def test_a_matrix_gets_a_when_for_what_differs(update):
    text = NET + "matrix: {n: [1, 2], step: [grad]}\n"
    after, _ = update(text, [plan()], [plan(w=(4, 64))])
    assert after == text + (
        "expect:\n"
        "  strategies: {y: [[1, 1], [1, 8]]}\n"
        "  collectives: {AllReduce: 1}\n"
        "  max_comm_bytes: 0  # measured by --update\n"
        "  when:\n"
        "    - {if: $n == 1, slices: {w: [32, 8]}}\n"
        "    - {if: $n == 2, slices: {w: [4, 64]}}\n"
    )
    assert update(after, [plan()], [plan(w=(4, 2))])[0] == after.replace("4, 64", "4, 2")


@pytest.mark.parametrize("values", ["a b, in", "[1, 2], [2, 1]", "{k: v}, null", "0.5, true"])
def test_a_when_singles_out_values_of_any_type(update, values):
    after, outcome = update(f"{NET}matrix: {{n: [{values}]}}\n", [plan()], None)
    after, outcome = update(after, None, [plan(w=(1,))])
    assert outcome.skipped == ()
    slices = [[block.slices["w"] for block in case.expect.plans] for case in load(["f.yaml"])]
    assert slices == [[(32, 8)], [(1,)]]


def test_a_value_on_which_a_matrix_disagrees_is_left(update):
    text = (
        NET
        + "matrix: {n: [1, 2]}\nexpect:\n  slices: {w: [32, 8]}\n  collectives: {AllReduce: 1}\n"
    )
    after, outcome = update(text, [plan()], [plan(w=(4, 64))])
    assert after == text
    assert "give each its own `when`" in said(outcome.skipped[0])


def test_an_inherited_when_is_mended_before_it_is_copied(update):
    text = (
        NET + "matrix: {n: [1, 2]}\nexpect: {when: [{if: $n == 1, slices: {w: [1]}}]}\ncases: {a: }"
    )
    after, outcome = update(text, [plan()], [plan()])
    assert after == text.replace("[1]", "[32, 8]")
    assert "update again" in outcome.skipped[0].message
    assert update(after, [plan()], [plan()])[1].changed == ("f.yaml::a[n=2]",)


def test_ranks_and_copies(update):
    text = "parallel: {device_num: 8, pipeline_stages: 2}\ninputs: {x: [1]}\n" + BLOCK
    text += "layers: {b: {cell: block, args: [x], repeat: 2, stage: [0, 1]}}\n"
    strategies = {"b.0.up": ((1,),), "b.1.up": ((1,),)}
    first = plan(0, strategies=strategies, slices={"b.0.w": (4,), "b.1.w": None})
    last = plan(4, strategies=strategies, slices={"b.0.w": None, "b.1.w": (4,)})
    assert update(text, [first, last])[0] == text + (
        "expect:\n"
        "  strategies: {b.*.up: [[1]]}\n"
        "  collectives: {AllReduce: 1}\n"
        "  max_comm_bytes: 0  # measured by --update\n"
        "  ranks:\n"
        "    0: {slices: {b.0.w: [4]}}\n"
        "    4: {slices: {b.1.w: [4]}}\n"
    )


def test_a_written_strategy_is_recorded_only_if_the_compiler_chose_another(update):
    text = NET.replace("[x, w]}", "[x, w], strategy: [[1, 1], [1, 8]]}")
    assert "strategies" not in update(text)[0]
    other = plan(strategies={"y": ((8, 1), (1, 1))})
    assert "strategies: {y: [[8, 1], [1, 1]]}" in update(text, [other])[0]


def test_the_copies_of_a_stage_are_one_entry(update):
    text = "parallel: {device_num: 8, pipeline_stages: 2}\ninputs: {x: [1]}\n" + BLOCK
    text += "layers: {b: {cell: block, args: [x], repeat: 6, stage: [0, 0, 0, 1, 1, 1]}}\n"
    plans = [
        plan(4 * stage, slices={f"b.{n}.w": (4,) if n // 3 == stage else None for n in range(6)})
        for stage in (0, 1)
    ]
    assert update(text, plans)[0].endswith(
        """    0: {slices: {"b.{0-2}.w": [4]}}\n    4: {slices: {"b.{3-5}.w": [4]}}\n"""
    )


@pytest.mark.parametrize(
    "expect",
    [
        "",
        "expect: {numerics: true}  # why\n",
        "expect:\n  when:\n    - {if: $n == 3, numerics: true}\n",
        "cases:\n  a: {step: grad}\n",
    ],
)
def test_no_line_is_longer_than_100_characters(update, expect):
    names = [f"weight_number_{n}" for n in range(12)]
    params = "".join(f"  {name}: [32, 64]\n" for name in names)
    layers = "".join(f"  y{n}: {{op: MatMul, args: [x, {name}]}}\n" for n, name in enumerate(names))
    text = f"{PARALLEL}inputs: {{x: [16, 32]}}\nparams:\n{params}layers:\n{layers}"
    plans = [[plan(slices=dict.fromkeys(names, (32, n)), comm_bytes=n)] for n in (8, 16, 32)]
    after, outcome = update(f"{text}matrix: {{n: [1, 2, 3]}}\n{expect}", *plans)
    assert (len(outcome.changed), outcome.skipped) == (3, ())
    assert max(map(len, after.splitlines())) <= 100
    for case in load(["f.yaml"]):
        assert budgets_of(case)
        assert not budgets_of(without_measured_budgets(case))


def test_counts_and_layouts_are_corrected_and_no_expectation_is_lost(tmp_path, session):
    text = f"""{PARALLEL}{TENSORS}mesh: {{dp: 2, mp: 4}}
layers: {{y: {{op: MatMul, args: [x, w], strategy: [[2, 4], [4, 1]]}}}}
expect:
  operators:
    - {{op: MatMul, count: 2}}
    - {{op: MatMul, shape: [1, 1]}}
    - {{op: Matmul}}
    - {{op: AllReduce, count: {{min: 5}}}}
  collectives: [{{role: partial_result, count: 0}}]
  layouts: {{w: [null, mp]}}
  log: [never logged]
"""
    path = tmp_path / "f.yaml"
    path.write_text(text)
    outcome = update_expectations((r.case, r.plans) for r in map(session.judge, load([path])))
    assert path.read_text() == text.replace("count: 2", "count: 1").replace("null, mp", "mp, null")
    assert sorted(problem.place.line for problem in outcome.skipped) == [9, 10, 11, 12, 14]


def test_a_file_that_was_saved_meanwhile_is_not_overwritten(tmp_path):
    path = tmp_path / "f.yaml"
    path.write_text(NET)
    (case,) = load([path])
    path.write_text(NET + "# newer\n")
    outcome = update_expectations([(case, [plan()])])
    assert (path.read_text(), outcome.changed) == (NET + "# newer\n", ())
    assert "changed since it was read" in outcome.skipped[0].message


def test_what_the_compiler_made_holds_once_it_is_written(tmp_path, session):
    path = tmp_path / "f.yaml"
    layers = "layers: {y: {op: MatMul, args: [x, w], strategy: [[1, $n], [$n, 8 / $n]]}}\n"
    path.write_text(f"{PARALLEL}{TENSORS}{layers}matrix: {{n: [2, 8]}}\n")
    update_expectations((r.case, r.plans) for r in map(session.judge, load([path])))
    cases = list(load([path]))
    assert [case.expect.plans[-1].slices for case in cases] == [{"w": (16, 16)}, {"w": (4, 64)}]
    assert [str(session.judge(case).outcome) for case in cases] == ["passed", "passed"]


def limits(case):
    return {keys[1:]: limit for keys, limit in budgets_of(case).items()}


def test_a_wider_type_fails_until_it_is_recorded(tmp_path, session):
    path = tmp_path / "f.yaml"

    def run_and_update():
        (result,) = map(session.judge, load([path]))
        update_expectations([(result.case, result.plans)])
        (case,) = load([path])
        return str(result.outcome), list(limits(case).values())

    path.write_text(
        f"{PARALLEL}inputs: {{x: {{shape: [16, 32], dtype: float16}}}}\n"
        "params: {w: {shape: [32, 64], dtype: float16}}\n"
        "layers: {y: {op: MatMul, args: [x, w], strategy: [[1, 8], [8, 1]]}}\n"
    )
    # A ring AllReduce sends 2 * 7/8 of the [16, 64] result, and a rank holds [4, 64] of `w`.
    assert run_and_update() == ("passed", [1792 * 2, 256 * 2])
    path.write_text(path.read_text().replace("float16", "float32"))
    assert run_and_update() == ("failed", [1792 * 4, 256 * 4])
    assert run_and_update() == ("passed", [1792 * 4, 256 * 4])


def test_a_measured_budget_follows_the_plan_and_the_users_stays(update):
    text = NET + f"expect:\n  max_comm_bytes: 8  {MARK}\n  max_param_bytes: 8\n"
    for size in (4, 16):
        after, outcome = update(text, [plan(comm_bytes=size, param_bytes=size)])
        assert after == text.replace("comm_bytes: 8", f"comm_bytes: {size}")
    assert "yours to raise, and the plan needs 16" in said(outcome.skipped[0])
    (case,) = load(["f.yaml"])
    assert limits(without_measured_budgets(case)) == {("max_param_bytes",): 8}


def test_bytes_that_cannot_be_counted_are_not_recorded(update):
    update(NET, [plan(0, comm_bytes=8), plan(1, comm_bytes=None)])
    assert [limits(case) for case in load(["f.yaml"])] == [{("ranks", 0, "max_comm_bytes"): 8}]
    text = NET + f"expect:\n  max_comm_bytes: 8  {MARK}\n"
    after, outcome = update(text, [plan(comm_bytes=None)])
    assert after == text
    assert "can't be counted" in said(outcome.skipped[0])


@pytest.mark.parametrize("more", ["matrix: {n: [1, 2]}", "cases: {a: {step: grad}, b: {}} # c"])
def test_each_case_keeps_budgets_of_its_own(update, more):
    text = NET + more
    for sizes in ([8, 16], [32, 4]):
        text, outcome = update(text, *([plan(comm_bytes=size)] for size in sizes))
        assert outcome.skipped == ()
        assert [[*limits(case).values()] for case in load(["f.yaml"])] == [[n] for n in sizes]


def test_collectives_that_cannot_be_counted_are_not_recorded(update):
    (item,) = plan().collectives
    unknown = plan(comm_bytes=None, unknown_collectives=(replace(item, op="New"),))
    after, _ = update(NET, [unknown])
    assert "slices" in after and "collectives" not in after and "max_comm_bytes" not in after
    unsure = Plan(0, collectives=(replace(item, layer=None, possible_layers=("y", "z")),))
    for written, its in (("{Send: 2}", unknown), ("[{layer: y}]", unsure)):
        text = NET + f"expect: {{collectives: {written}}}"
        after, outcome = update(text, [its])
        assert after == text
        assert "does not tell how many" in said(outcome.skipped[0])


def test_a_copy_of_an_inherited_budget_is_still_measured(update):
    text = NET + f"expect:\n  max_comm_bytes: 8  {MARK}\ncases:\n  a: {{}}\n  b: {{}}\n"
    for size in (16, 32):
        text, _ = update(text, [plan(comm_bytes=8)], [plan(comm_bytes=size)])
        assert [[*limits(case).values()] for case in load(["f.yaml"])] == [[8], [size]]


@pytest.mark.parametrize("indent", [None, 2, "\t"])
@pytest.mark.parametrize(
    "more",
    [
        {},
        {"expect": {}},
        {"expect": {"slices": {"w": [1]}, "collectives": {"Send": 0}}},
        {"expect": {"collectives": [{"op": "Send"}]}},
        {"cases": {"模式": None}},
        {"matrix": {"n": [1, 2]}, "expect": {"when": [{"if": "$n == 3", "slices": {"w": [1]}}]}},
    ],
)
def test_json_stays_json(update, indent, more):
    data = yaml.safe_load(NET)
    data["parallel"]["global_rank"] = [0, 1]
    text = json.dumps(data | more, indent=indent, ensure_ascii=False)
    plans = [[plan(0, comm_bytes=8), plan(1)], [plan(w=(4,))]][: 1 + ("matrix" in more)]
    after, outcome = update(text, *plans)
    assert outcome.changed and not outcome.skipped
    assert json.loads(after)["layers"] == json.loads(text)["layers"]
    assert update(after, *plans)[0] == after


@pytest.mark.parametrize("links", [1, 2])
def test_owner_mode_and_links_stay(tmp_path, links):
    path, link = tmp_path / "f.yaml", tmp_path / "link.yaml"
    path.write_text(NET)
    path.chmod(0o640)
    if os.getuid() == 0:
        os.chown(path, 1234, 1234)
    (link.hardlink_to if links == 2 else link.symlink_to)(path)
    before = path.stat()
    update_expectations((case, [plan()]) for case in load([link]))
    assert path.read_text() == link.read_text() != NET
    for field in ("st_uid", "st_gid", "st_mode", "st_nlink"):
        assert getattr(path.stat(), field) == getattr(before, field)


@pytest.mark.parametrize("links", [1, 2])
def test_a_write_that_fails_half_way_leaves_the_file_whole(tmp_path, links):
    path = tmp_path / "f.yaml"
    path.write_text(NET)
    if links == 2:
        (tmp_path / "link.yaml").hardlink_to(path)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(NET) + 10, usual[1]))
    try:
        outcome = update_expectations((case, [plan()]) for case in load([path]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert (outcome.write_failed, outcome.changed, path.read_text()) == (True, (), NET)
    assert len(list(tmp_path.iterdir())) == links
