"""A crash says whose it is, and only a fault of the case can be an expected one."""

import textwrap
from pathlib import Path

import pytest

from shardcase.api import load

TWO_DEVICES = "parallel: {parallel_mode: semi_auto_parallel, device_num: 2}\n"
FAULTY_EXECUTOR = "return type('E', (), {'compile': lambda *_: fractions.Fraction(1, 0)})()"
NET = """
import mindspore as ms

class Net(ms.nn.Cell):
    def construct(self, x):
        return ms.ops.relu(x)
"""


@pytest.fixture
def judge_importing(session, tmp_path):
    """The result of a case whose module runs `code` in the worker, before the compile."""

    def judge(code, more="xfail: it is expected to fail"):
        (tmp_path / "模型.py").write_text(textwrap.dedent(code))
        (tmp_path / "net.py").write_text("import 模型" + NET)
        layers = "inputs: {x: [4, 4]}\nlayers: {y: {import: 'net:Net', args: [x]}}\n"
        (tmp_path / "case.yaml").write_text(TWO_DEVICES + layers + more)
        (case,) = load(tmp_path / "case.yaml", allow_import=True)
        return session.judge(case)

    return judge


def breaking(module, name, body="1 / 0"):
    """Code that plants a fault in one of our functions, in the worker alone."""
    return f"""
        import importlib
        module = importlib.import_module("shardcase.engine.{module}")
        source = "import fractions\\ndef {name}(*_, **__): {body}"
        exec(compile(source, module.__file__, "exec"), vars(module))
    """


@pytest.mark.parametrize(
    ("code", "more"),
    [
        (breaking("plan.observe", "read_compile"), "xfail: expected"),
        (breaking("numerics.job", "evaluate"), "xfail: expected\nexpect: {numerics: true}"),
        # The exception comes from the standard library, at a point where MindSpore may refuse.
        (breaking("virtual.devices", "executor", FAULTY_EXECUTOR), "expect: {error: '.'}"),
    ],
    ids=["xfail", "evaluation", "error"],
)
def test_an_exception_in_our_code_is_never_a_good_outcome(judge_importing, code, more):
    result = judge_importing(code, more)
    (problem,) = result.problems
    assert result.outcome == "crashed"
    assert problem.message.startswith("internal error in shardcase")
    assert "ZeroDivisionError" in problem.message


def test_an_exception_in_our_callback_is_not_swallowed_by_native_code(judge_importing):
    code = """
        import ctypes
        from shardcase.words import did_you_mean
        ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_int)(did_you_mean)(1, 2)
    """
    result = judge_importing(code, "")
    assert result.outcome == "crashed"
    assert "internal error in shardcase" in result.problems[0].message


@pytest.mark.parametrize(
    ("code", "outcome", "start"),
    [
        ("import ctypes; ctypes.string_at(0)", "xfailed", "imported code crashed"),
        ("import os; os._exit(3)", "xfailed", "most likely, imported code"),
        (
            breaking("plan.observe", "read_compile", "raise MemoryError"),
            "crashed",
            "the machine could not run the case",
        ),
        ("import os; os.kill(os.getpid(), 9)", "crashed", "the machine could not run the case"),
    ],
    ids=["segfault", "exit", "out of memory", "killed"],
)
def test_xfail_covers_a_crash_only_if_it_is_the_cases_fault(judge_importing, code, outcome, start):
    result = judge_importing(code)
    (problem,) = result.problems
    assert result.outcome == outcome
    assert problem.message.startswith(start)
    assert problem.fix
    if "ctypes" in code:
        assert problem.details[0].endswith("模型.py:1")


DAMAGE = {
    "missing": ("file.unlink()", "wrote no dump"),
    "empty": ("file.write_text('')", "does not start as a dump does"),
    "cut short": ("file.write_text(text[: text.rindex('  Return(')])", "is cut short"),
    "one node in another form": (
        "file.write_text(text.replace('# Scope: (', '# Place: (', 1))",
        "could be read",
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_dump_is_an_error_and_no_empty_plan(judge_importing, damage):
    action, words = DAMAGE[damage]
    result = judge_importing(f"""
        from pathlib import Path
        from shardcase.engine.plan import read_plan

        def final_graph(phase, original=read_plan.final_graph):
            for file in list(Path().rglob("step_parallel_*.ir")):
                text = file.read_text()
                file.chmod(0o600)
                {action}
            return original(phase)

        read_plan.final_graph = final_graph
    """)
    assert result.outcome == "crashed"
    assert words in result.problems[0].message


def test_an_unknown_crash_of_the_compiler_names_its_pass_and_no_known_bug(judge):
    result = judge(TWO_DEVICES + "inputs: {x: [8, 8]}\nlayers: {y: {op: Shape, args: [x]}}")
    (problem,) = result.problems
    assert problem.message.startswith("MindSpore crashed in its pass `opt_a.parallel`")
    assert "shardcase export" in problem.fix
    assert "known bug" not in problem.fix


@pytest.mark.parametrize(
    ("bug", "advice"),
    [
        ("layer-norm-search", "try `search_mode: sharding_propagation`"),
        ("square-sum-all-unsplit", "try another `strategy` for `y`"),
    ],
)
def test_a_crash_that_is_no_known_bug_gets_a_variant_that_compiles(
    session, monkeypatch, bug, advice
):
    monkeypatch.setattr("shardcase.verdict.known_bugs.KNOWN_BUGS", ())
    file = Path(__file__).parents[2] / "cases" / "known-bugs" / f"{bug}.yaml"
    result = session.judge(next(case for case in load(file) if case.xfail))
    assert result.problems[0].fix.startswith(advice)


def test_ring_attention_names_its_workaround(judge):
    result = judge("""
        parallel: {parallel_mode: semi_auto_parallel, device_num: 2}
        inputs: {x: {shape: [1, 16, 16], dtype: float16}}
        layers:
          attend:
            op: FlashAttentionScore
            args: [x, x, x, null, null, null, null]
            attrs: {head_num: 2}
            prim_attrs: {enable_ring_attention: true}
            strategy: [[1, 2, 1], [1, 2, 1], [1, 2, 1]]
        outputs: [attend.3]
    """)
    (problem,) = result.problems
    assert result.outcome == "crashed"
    assert "enable_ra_send_recv: true" in problem.fix
    assert "prim_attrs" in problem.place.text
