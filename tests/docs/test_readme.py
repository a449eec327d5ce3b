"""The READMEs' examples print what they show, when they are typed in a clone."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text(encoding="utf-8")


def examples(page):
    """Each command, with the start of its output."""
    return re.findall(r"(?ms)^\$ shardcase (.*?)\n(.*?)^```", page)


SCRIPT, CONFIG, CASE = examples(README)


@pytest.fixture
def check(project):
    shutil.copytree(ROOT / "cases", project.folder / "cases")

    def check(command, shown):
        assert project.command(*shlex.split(command)).out[: len(shown)] == shown

    return check


def test_the_script(check):
    check(*SCRIPT)


def test_the_config(check, project, mindformers_python):
    (project.folder / "mf").symlink_to(Path(mindformers_python).absolute().parents[1])
    check(*CONFIG)


def test_the_case(check, project):
    project.write("mlp.yaml", re.search(r"(?s)```yaml\n(.*?)```", README)[1])
    check(*CASE)


def test_the_chinese_page_shows_the_same_example():
    assert examples((ROOT / "README.zh.md").read_text(encoding="utf-8")) == [SCRIPT]
