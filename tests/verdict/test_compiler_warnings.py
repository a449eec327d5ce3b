"""MindSpore's own warnings that a result may be wrong."""

import pytest

from shardcase.case import load_text
from shardcase.protocol.jobs import CompileJob
from shardcase.run.cache import Cache
from shardcase.verdict.judging import Rules
from shardcase.verdict.judging import judge as judge_with

CASE = """
parallel: {{parallel_mode: {mode}, device_num: 2}}
inputs: {{x: [4, 4]}}
layers:
  whole: {{op: Argmax, args: [x], strategy: [[2, 1]]}}
  best: {{op: ArgMinWithValue, args: [x], attrs: {{axis: 1}}, {strategy}}}
outputs: [whole, {output}]
"""


def case(mode="semi_auto_parallel", strategy="strategy: [[1, 2]]", output="best.0"):
    return CASE.format(mode=mode, strategy=strategy, output=output)


def test_the_warning_goes_to_its_own_case_and_layer_in_a_shared_worker(judge):
    sound = case(strategy="strategy: [[2, 1]]")
    results = [judge(text) for text in (case(), sound, case())]
    assert [result.outcome for result in results] == ["passed"] * 3
    assert [len(result.warnings) for result in results] == [1, 0, 1]
    (warning,) = results[2].warnings
    assert "`best` may be wrong" in warning.message
    assert "argmax-local-index" in warning.fix


@pytest.mark.parametrize(
    "text",
    [case(output="best.1"), case("auto_parallel, search_mode: dynamic_programming", "")],
    ids=["the index is not used", "a search only tried the split"],
)
def test_there_is_no_warning_where_no_result_can_be_wrong(judge, text):
    assert not [warning for warning in judge(text).warnings if "may be wrong" in warning.message]


def test_the_warning_also_comes_from_the_cache(session, tmp_path):
    (loaded,) = load_text(case())
    cache = Cache(tmp_path, session.installation)
    key = cache.key("the case")
    cache.put(key, session.ask(CompileJob(loaded.program, loaded.ranks)))
    result = judge_with(loaded, lambda _: cache.get(key), Rules(session.mindspore))
    assert result.cached
    assert "may be wrong" in result.warnings[0].message
