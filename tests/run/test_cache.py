import errno
import os
import shutil
import time
from dataclasses import replace
from pathlib import Path

import pytest

from shardcase.api import Options, Session, load_text
from shardcase.engine.process import installation
from shardcase.protocol.answers import Compiled, Crash, Reply, Timeout
from shardcase.run import store
from shardcase.run.cache import Cache
from shardcase.run.worker_python import find_installation

REPLY = Reply(Compiled(()), seconds=1.5)
MLP = """\
parallel: {parallel_mode: semi_auto_parallel, device_num: 8}
inputs: {x: [16, 32]}
params: {w: [32, 64]}
layers:
  y: {op: MatMul, args: [x, w], strategy: [[1, 1], [1, 8]]}
expect: {slices: {w: [32, 8]}}
"""


@pytest.fixture(scope="module")
def installed():
    return find_installation()


@pytest.fixture
def cache(tmp_path, installed):
    return Cache(tmp_path / "cache", installed)


def entries(root):
    return sorted(root.glob("replies-*/*/*"))


def test_a_second_run_needs_no_mindspore_but_for_what_is_never_cached(project):
    project.mlp("good")
    project.mlp("same-as-good")
    project.mlp("wrong", "expect: {slices: {w1: [1, 1]}}\n")
    project.mlp("refused", hidden=30)
    project.mlp("slow", "timeout: 0.0001\n")
    project.importing("imported")
    project.importing("crash", "os.abort()")
    before = project.files()

    first, second = (project.run(".", "--allow-import", "-j", jobs) for jobs in (1, 3))

    assert first.cached == set()
    assert second.cached == {"good", "same-as-good", "wrong", "refused"}
    assert "cached" in second.out
    for name, case in first.cases.items():
        for key in ("outcome", "message", "plans", "warnings"):
            assert second.cases[name][key] == case[key]
    assert {name.split("/")[0] for name in project.files() - before} == {".shardcase_cache"}
    assert (project.folder / ".shardcase_cache/.gitignore").read_text() == "*\n"

    running = project.start_run("good.yaml", "refused.yaml", PYTHONPROFILEIMPORTTIME="1")
    third = project.finish(running)
    assert third.cached == {"good", "refused"}
    assert " mindspore\n" not in third.err and " numpy\n" not in third.err


def test_two_runs_at_once_share_a_cache(project):
    for number in range(1, 7):
        project.mlp(f"case-{number}", f"expect: {{slices: {{w1: [32, {number}]}}}}\n", 8 * number)
    both = [project.start("run", ".", "-j", "1") for _ in range(2)]
    assert [project.finish(process).status for process in both] == [0, 0]
    assert len(project.run(".").cached) == 6


@pytest.fixture
def judge_with(session, tmp_path):
    """Sessions with a cache, on the workers that are warm already."""

    def judge_with(text, **options):
        cached = Session(Options(**{"cache": tmp_path, **options}))
        cached._answerer._pool = session._answerer._pool
        [case] = load_text(text)
        return cached.judge(case)

    return judge_with


@pytest.mark.parametrize(
    ("text", "options", "outcome"),
    [
        (MLP.replace("[1, 8]]", "[1, 4]]"), {}, "failed"),
        (MLP.replace("[32, 8]", "[32, 4]"), {}, "failed"),
        (MLP.replace("device_num: 8", "device_num: 16"), {}, "passed"),
        (MLP, {"strict": True}, "passed"),
        (MLP, {"numerics": True}, "passed"),
        (MLP, {"timeout": 0.0001}, "timeout"),
        (MLP, {"memory_limit": 1 << 20}, "crashed"),
        (MLP, {"cache": None}, "passed"),
        (MLP, {"log": True}, "passed"),
    ],
    ids=lambda value: "" if isinstance(value, str) else " ".join(value),
)
def test_whatever_can_change_a_result_misses(judge_with, text, options, outcome):
    judge_with(MLP)
    assert judge_with(f"# A comment changes nothing.\n{MLP}").cached
    result = judge_with(text, **options)
    assert (result.outcome, result.cached) == (outcome, False)


@pytest.mark.parametrize("field", ["build", "python", "numpy"])
def test_another_installation_has_other_keys(cache, tmp_path, installed, field):
    assert Cache(tmp_path, replace(installed, **{field: "other"})).key("a") != cache.key("a")


@pytest.mark.parametrize(
    ("name", "same"),
    [("PYTHONPATH", False), ("LD_PRELOAD", False), ("CI_JOB_ID", True), ("PATH", True)],
)
def test_keys_follow_the_variables_that_mindspore_gets(
    cache, tmp_path, installed, monkeypatch, name, same
):
    monkeypatch.setenv(name, "other")
    assert (Cache(tmp_path, installed).key("a") == cache.key("a")) == same


def test_a_reply_made_under_other_variables_is_not_kept(judge_with, monkeypatch):
    judge_with(MLP, cache=None)  # the workers start with the variables of before
    monkeypatch.setenv("LD_LIBRARY_PATH", "other")
    assert [judge_with(MLP).cached for _ in range(2)] == [False, False]


def test_other_code_of_ours_has_other_keys(cache, tmp_path, installed, monkeypatch):
    monkeypatch.setattr(store, "hash_of_our_code", lambda: "other")
    assert Cache(tmp_path, installed).key("a") != cache.key("a")


def test_a_build_keeps_its_hash_when_reinstalled_but_not_when_edited(tmp_path):
    def install(name, when, record="mindspore/nn.py,sha256=a,1\n"):
        files = {"mindspore/nn.py": "a", "mindspore-2.10.0.dist-info/RECORD": record}
        for file, text in files.items():
            (tmp_path / name / file).parent.mkdir(parents=True)
            (tmp_path / name / file).write_text(text)
            os.utime(tmp_path / name / file, (when, when))
        return tmp_path / name / "mindspore"

    def build(folder):
        return installation._hash_of_build(folder, "2.10.0")

    first, second = install("first", 1000), install("second", 2000)
    assert build(first) == build(second)
    assert build(install("nightly", 1000, "mindspore/nn.py,sha256=b,1\n")) != build(first)
    (second / "nn.py").write_text("b")
    assert build(first) != build(second)


@pytest.mark.parametrize("answer", [Crash("died"), Timeout(1.0)])
def test_crashes_and_timeouts_are_not_kept(cache, answer):
    cache.put(cache.key("a"), Reply(answer))
    assert cache.get(cache.key("a")) is None


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-3],
        lambda data: data.replace(b"1.5", b"2.5"),
        lambda data: b"\xff\xfe\0" * 50,
    ],
)
def test_a_damaged_entry_is_a_miss_and_is_replaced(cache, tmp_path, damage):
    key = cache.key("a")
    cache.put(key, REPLY)
    [file] = entries(tmp_path / "cache")
    file.write_bytes(damage(file.read_bytes()))
    assert cache.get(key) is None
    cache.put(key, REPLY)
    assert cache.get(key) == replace(REPLY, cached=True)


def test_an_entry_under_another_name_is_a_miss(cache, tmp_path):
    keys = sorted(map(cache.key, "ab"))
    for key in keys:
        cache.put(key, REPLY)
    shutil.copy(*entries(tmp_path / "cache"))
    assert [cache.get(key) is None for key in keys] == [False, True]


def test_a_cache_that_cannot_be_written_costs_no_verdict(judge_with, tmp_path):
    (tmp_path / "file").write_text("in the way")
    for _ in range(2):
        result = judge_with(MLP, cache=tmp_path / "file")
        assert (result.outcome, result.cached) == ("passed", False)
    assert (tmp_path / "file").read_text() == "in the way"


def test_a_full_disk_leaves_no_half_entry(cache, tmp_path, monkeypatch):
    def write_half(path, data):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    cache.put(cache.key("a"), REPLY)
    monkeypatch.setattr(Path, "write_bytes", write_half)
    cache.put(cache.key("b"), REPLY)
    assert cache.get(cache.key("b")) is None
    assert len(entries(tmp_path / "cache")) == 1


def test_an_answer_made_on_a_full_disk_is_not_trusted(judge_with, monkeypatch):
    judge_with(MLP, cache=None)
    monkeypatch.setattr("shardcase.run.scratch._LEAST_ROOM", 1 << 62)
    result = judge_with(MLP)
    assert result.outcome == "crashed"
    assert "disk space" in result.problems[0].message


def test_only_our_own_unused_folders_are_removed(tmp_path, installed):
    old, recent, theirs = (tmp_path / n for n in (f"replies-{0:016}", f"replies-{1:016}", "notes"))
    for folder, days in ((old, 30), (recent, 1), (theirs, 30)):
        folder.mkdir()
        os.utime(folder, (time.time() - days * 86400,) * 2)
    cache = Cache(tmp_path, installed)
    cache.put(cache.key("a"), REPLY)
    assert [folder.exists() for folder in (old, recent, theirs)] == [False, True, True]
    assert not (tmp_path / ".gitignore").exists()
