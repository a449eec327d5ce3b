from collections import Counter
from itertools import groupby

import pytest

from shardcase.case import load_text
from shardcase.program.spreading import spread

CASE = """
parallel: {{parallel_mode: semi_auto_parallel, device_num: 8, pipeline_stages: {stages}}}
inputs: {{x: [8, 8]}}
layers:
  y: {{op: Sin, args: [x], {keys}}}
"""


def loaded(stages, keys):
    return load_text(CASE.format(stages=stages, keys=keys))[0]


@pytest.mark.parametrize("stages", [2, 3, 4, 8])
@pytest.mark.parametrize("chunks", [1, 2, 3])
def test_stages_and_chunks_differ_by_one_copy_at_most(stages, chunks):
    for copies in range(stages * chunks, 70):
        found = spread(copies, stages, chunks)
        runs = [(stage, len(list(run))) for stage, run in groupby(found)]
        assert len(found) == copies
        assert [stage for stage, _ in runs] == [*range(stages)] * chunks
        for sizes in ([size for _, size in runs], Counter(found).values()):
            assert max(sizes) - min(sizes) <= 1
        assert runs[-1][1] == copies // (stages * chunks)


@pytest.mark.parametrize(
    ("stages", "keys", "expected"),
    [
        (4, "repeat: 10, stage: spread", (0, 0, 1, 1, 1, 2, 2, 2, 3, 3)),
        (2, "repeat: 4, stage: {chunks: 2}", (0, 1, 0, 1)),
        (1, "repeat: 1, stage: {chunks: 2}", None),
    ],
)
def test_a_case_gets_the_stage_of_each_copy(stages, keys, expected):
    case = loaded(stages, keys)
    assert (case.program.main.layers["y"].stage, case.warnings) == (expected, ())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("stage: spread", "there is no `repeat`"),
        ("repeat: 7, stage: {chunks: 2}", "`repeat` is 7, which is too few for 4 stages of 2"),
        ("repeat: 8, stage: sprad", "spread"),
        ("repeat: 1000000000000, stage: spread", "layers"),
    ],
)
def test_mistakes_get_one_message(keys, message):
    (problem,) = loaded(4, keys).problems
    assert message in f"{problem.message} {problem.fix}"
