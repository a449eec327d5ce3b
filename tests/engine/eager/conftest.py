import textwrap

import pytest

from shardcase.case import load

HEADER = """\
import os, time
import mindspore as ms
import numpy as np
from mindspore import mint, ops
from mindspore.mint import distributed as dist; dist.init_process_group()
rank, x = dist.get_rank(), ms.Tensor(np.ones((4, 2), np.float32))
"""


@pytest.fixture
def on_ranks(session, tmp_path):
    """The result of a script. Its own lines count from 7."""

    def on_ranks(code, ranks=2, case="script: train.py"):
        (tmp_path / "train.py").write_text(HEADER + textwrap.dedent(code).lstrip("\n"))
        text = f"parallel: {{device_num: {ranks}}}\n{textwrap.dedent(case)}"
        (tmp_path / "case.yaml").write_text(text)
        (loaded,) = load([str(tmp_path / "case.yaml")], allow_import=True)
        return session.judge(loaded)

    return on_ranks
