"""The user's variables reach the user's code, and never MindSpore."""

import pytest

from shardcase.api import Options, Session, load_text
from shardcase.protocol.tracing import TraceJob

SKIP = "PIPELINE_SLICE_SKIP_REDISTRIBUTION"
SHELL = {
    SKIP: "1",  # read by the compiler's native code
    "MS_ENABLE_GRACEFUL_EXIT": "1",  # read by MindSpore's Python code
    "MS_DEV_TENSOR_INDEX_BOOST": "1",  # read inside MindSpore's graphs
    "MODEL_SIZE": "大 = 7",
    "PYTHONOPTIMIZE": "1",
    "PYTEST_ADDOPTS": "--no-such-flag",
}
# With SKIP, MindSpore leaves out the redistribution between the stages, and the budget holds.
OVER_BUDGET = """\
parallel:
  {parallel_mode: semi_auto_parallel, device_num: 8, pipeline_stages: 2,
   dataset_strategy: data_parallel, global_rank: 0}
inputs: {x: [16, 32]}
params: {w1: [32, 32], w2: [32, 32]}
step: train
micro_batches: 2
expect: {max_comm_bytes: 7000}
layers:
  a: {op: MatMul, args: [x, w1], strategy: [[4, 1], [1, 1]], stage: 0}
  b: {op: MatMul, args: [a, w2], strategy: [[1, 1], [1, 4]], stage: 1}
"""
MODULE = """\
import ctypes, os, subprocess, sys
from unittest import mock
from mindspore import nn

AT_IMPORT = os.environ["MODEL_SIZE"]

def native(name):
    return bool(ctypes.CDLL(None).getenv(name.encode()))

class Loss(nn.Cell):
    def __init__(self):
        super().__init__()
        {constructor}

    def construct(self, x):
        {construct}
        return x.mean()
"""


@pytest.fixture(scope="module")
def shell_session():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in SHELL.items():
            patch.setenv(name, value)
        session = Session(Options(jobs=1, cache=None))
        session.warm_up()
    with session:
        yield session


@pytest.fixture
def judge_module(shell_session, tmp_path):
    def judge_module(head, constructor="pass", construct="pass"):
        code = MODULE.format(constructor=constructor, construct=construct)
        (tmp_path / "mine.py").write_text(code, "utf-8")
        text = head + "  loss: {import: 'mine:Loss', args: [b]}\n"
        [case] = load_text(text, file=str(tmp_path / "case.yaml"), allow_import=True)
        return shell_session.judge(case)

    return judge_module


def test_a_variable_of_the_shell_changes_no_verdict(shell_session):
    [case] = load_text(OVER_BUDGET + "  loss: {op: ReduceMean, args: [b]}\n")
    result = shell_session.judge(case)
    assert result.outcome == "failed"
    assert "8,192" in result.problems[0].message


@pytest.mark.parametrize(
    ("constructor", "outcome"),
    [
        (f"assert os.environ['{SKIP}'] == '1'", "failed"),
        ("subprocess.run('true'); os.system('true')", "failed"),
        ("with mock.patch.dict(os.environ, A='b'): pass", "failed"),
        (f"os.environ.setdefault('{SKIP}', '1')", "passed"),
        (f"os.environ['{SKIP}'] = '1'", "passed"),
    ],
)
def test_mindspore_gets_only_what_imported_code_sets(judge_module, constructor, outcome):
    assert judge_module(OVER_BUDGET, constructor).outcome == outcome


@pytest.mark.parametrize(
    "constructor",
    [
        "assert AT_IMPORT == os.getenv('MODEL_SIZE') == dict(os.environ)['MODEL_SIZE'] == '大 = 7'",
        "assert os.environb[b'MODEL_SIZE'].decode() == AT_IMPORT and not native('MODEL_SIZE')",
        "assert subprocess.getoutput('echo $MODEL_SIZE') == AT_IMPORT",
        "assert os.system('test -n \"$MODEL_SIZE\"') == 0",
        "del os.environ['MODEL_SIZE']; assert subprocess.getoutput('echo $MODEL_SIZE') == ''",
        "os.environ['MODEL_SIZE'] = AT_IMPORT; assert native('MODEL_SIZE')",
        "assert os.path.samefile(os.environ['TMPDIR'], '.')",
        "net = nn.Dense(1, 1); optimizer = nn.SGD(net.trainable_params()); "
        "assert not nn.TrainOneStepCell(net, optimizer).use_graceful_exit",
    ],
)
def test_imported_code_and_its_programs_get_the_variables(judge_module, constructor):
    checked = f"sys.flags.optimize and os.abort(); {constructor}"
    result = judge_module("inputs: {b: [4]}\nlayers:\n", checked)
    assert (result.outcome, result.problems) == ("passed", ())


@pytest.mark.parametrize(
    "condition",
    [
        "os.environ['MODEL_SIZE'] == os.getenv('MODEL_SIZE') == AT_IMPORT",
        "os.environ.get('MS_DEV_TENSOR_INDEX_BOOST') is None",
    ],
)
def test_a_graph_reads_the_variables_that_are_not_mindspores(judge_module, condition):
    result = judge_module(
        "inputs: {b: [4]}\nlayers:\n", construct=f"if not ({condition}): x = None"
    )
    assert (result.outcome, result.problems) == ("passed", ())


def test_python_tests_that_are_imported_get_the_variables(shell_session, tmp_path):
    file = tmp_path / "test_mine.py"
    file.write_text("import os\n\ndef test_size():\n    assert '7' in os.environ['MODEL_SIZE']\n")
    traced = shell_session.ask(TraceJob(str(file), (), seconds=120, memory=8 << 30)).answer
    assert [(test.name, test.outcome) for test in traced.tests] == [("test_size", "passed")]
