import os
import textwrap

import pytest

import seeding  # noqa: F401 - it sets Hypothesis up
from projects import project, shared_project  # noqa: F401 - fixtures


@pytest.fixture(scope="session")
def session():
    """One warm MindSpore for all tests that only need verdicts."""
    from shardcase.run import Options, Session

    with Session(Options(jobs=1, cache=None)) as session:
        yield session


@pytest.fixture(scope="session")
def judge(session):
    """The result of the one case in a YAML text, from the real compiler."""
    from shardcase.case import load_text

    def judge(text, **options):
        (case,) = load_text(textwrap.dedent(text), **options)
        return session.judge(case)

    return judge


@pytest.fixture(scope="session")
def mindformers_python():
    """The Python of an environment that has MindFormers."""
    if not (python := os.environ.get("SHARDCASE_MINDFORMERS_PYTHON")):
        pytest.skip("set SHARDCASE_MINDFORMERS_PYTHON to a Python that has MindFormers")
    return python
