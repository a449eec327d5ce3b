"""What the user's code reads decides whether a config comes from the cache, and what is watched."""

import json
import shutil
import time
from pathlib import Path

import pytest

from shardcase.case import load_text
from shardcase.program.user_code import Script
from shardcase.protocol.code_jobs import ScriptJob
from shardcase.run import Options, Session
from shardcase.run.errand import Errand
from shardcase.run.read_state import changed_since, fingerprint_of_reads
from shardcase.run.watch import Watcher

CONFIG = Path(__file__).parents[2] / "cases/mindformers/configs/dense.yaml"
READER = """
import os, pathlib
import helper

here = pathlib.Path(__file__).parent
(here / "sizes.txt").read_text()
os.path.exists(here / "optional.txt")
os.listdir(here / "data")
os.environ.get("SHARDCASE_TEST_WIDTH")
(here / "log.txt").write_text("done")
raise ValueError
"""


def reads_of(session, folder, code):
    (folder / "train.py").write_text(code)
    job = ScriptJob(Script(str(folder / "train.py"), str(folder)), 2, "ascend910b", 0)
    answerer, errand = session._answerer, Errand()
    answerer._pool.ask(answerer._request(job, 120, 8 << 30, alone=True), errand)
    return errand.reads


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").mkdir()
    for name in ("helper.py", "sizes.txt", "unread.txt"):
        (tmp_path / name).write_text("1")
    return tmp_path


def test_only_what_was_read_changes_the_fingerprint(session, folder, monkeypatch):
    reads = reads_of(session, folder, READER)
    assert reads.complete

    def changes(action):
        before = fingerprint_of_reads(reads)
        action()
        return fingerprint_of_reads(reads) != before

    for name in ("unread.txt", "log.txt", "report.json"):
        assert not changes(lambda name=name: (folder / name).write_text("2")), name
    assert not changes((folder / "sizes.txt").touch)
    assert not changes(lambda: monkeypatch.setenv("SHARDCASE_TEST_OTHER", "1"))
    assert not changed_since(reads, time.time_ns())
    for name in ("sizes.txt", "helper.py", "train.py", "optional.txt", "data/a", "shadow.py"):
        assert changes(lambda name=name: (folder / name).write_text("22")), name
    assert changes(lambda: monkeypatch.setenv("SHARDCASE_TEST_WIDTH", "1"))
    assert changed_since(reads, time.time_ns() - 60 * 10**9)


@pytest.mark.parametrize(
    "code",
    ["import os; os.system('true')", "open(FILE).read(); open(FILE, 'a').close()"],
    ids=["starts a program", "writes what it read"],
)
def test_reads_that_cannot_be_known_are_incomplete(session, folder, code):
    assert not reads_of(session, folder, f"FILE = {str(folder / 'sizes.txt')!r}\n{code}").complete


def test_watch_follows_the_files_that_a_script_read(session, folder):
    (folder / "train.py").write_text(READER)
    file = folder / "case.yaml"
    file.write_text("script: train.py\nparallel: {device_num: 2}\n")
    watcher = Watcher([str(file)])
    [case] = watcher.noting_imports(load_text(file.read_text(), str(file), allow_import=True))
    watcher.note_reads(session.judge(case))
    (folder / "unread.txt").write_text("22")
    assert watcher._changed_paths() == []
    (folder / "sizes.txt").write_text("22")
    assert watcher.wait() == [str(file)]


def test_a_config_comes_from_the_cache_until_a_file_of_its_changes(mindformers_python, tmp_path):
    shutil.copy(CONFIG, tmp_path / "dense.yaml")
    speed_up = tmp_path / "up.json"
    speed_up.write_text(json.dumps({"matmul_grad_comm_overlap": False}))
    settings = "context.ascend_config.parallel_speed_up_json_path: up.json"
    settings += ", model.model_config.num_hidden_layers: 1"
    text = f"mindformers: {{config: dense.yaml, set: {{{settings}}}}}\n"
    with Session(Options(python=mindformers_python, cache=tmp_path / "cache")) as session:

        def judged(more=""):
            [case] = load_text(text + more, str(tmp_path / "case.yaml"), allow_import=True)
            result = session.judge(case)
            return result.outcome, result.cached

        assert judged() == ("passed", False)
        assert judged() == ("passed", True)
        assert judged("expect: {max_memory: 1K}") == ("failed", True)
        speed_up.write_text("not JSON")
        outcome, cached = judged()
        assert not (outcome.good or cached)
