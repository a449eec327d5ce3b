"""A re-run takes unchanged files and their results from the cache, and is never out of date."""

import io
import os
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from projects import MLP
from shardcase.case import load
from shardcase.case.expand import casefile
from shardcase.run import Options, Session, remembered
from shardcase.run.answerer import Answerer

SHARED = MLP.format(hidden="$hidden") + "include: sizes.yaml\nexpect: {slices: {w1: [32, 8]}}\n"


@pytest.fixture
def rerun(session, tmp_path, monkeypatch):
    """Runs the folder as `shardcase run` does. Gives the results, and the work that was done."""
    monkeypatch.chdir(tmp_path)
    Path("case.yaml").write_text(SHARED)
    Path("sizes.yaml").write_text("vars: {hidden: 64}\n")
    work = set()

    def noting(function, name):
        return lambda *args: work.add(name) or function(*args)

    monkeypatch.setattr(casefile, "read_documents", noting(casefile.read_documents, "parsed"))
    monkeypatch.setattr(Answerer, "judge", noting(Answerer.judge, "judged"))

    def rerun(allow_import=False, **options):
        work.clear()
        fresh = Session(Options(cache=tmp_path / ".cache", **options))
        fresh._answerer._pool = session._answerer._pool
        memory = fresh.remembered()
        cases = load("case.yaml", allow_import=allow_import, recall=memory.recall)
        return list(fresh.run(cases, memory)), set(work)

    return rerun


def edit_keeping_size_and_time(path, old, new):
    before = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("hidden", [64, 128, 30], ids=["passes", "misses", "refused"])
def test_an_unchanged_file_is_neither_parsed_nor_judged(rerun, hidden):
    Path("sizes.yaml").write_text(f"vars: {{hidden: {hidden}}}\n")
    [first], _ = rerun()
    [second], work = rerun()
    assert work == set()
    assert second == replace(first, cached=True)
    assert second.case.source.text() == SHARED
    assert second.case.source.place(("expect",)) == first.case.source.place(("expect",))


@pytest.mark.parametrize(
    ("file", "old", "new"), [("case.yaml", "[32, 8]", "[32, 4]"), ("sizes.yaml", "64", "32")]
)
def test_an_edit_counts_even_if_size_and_time_stay(rerun, file, old, new):
    rerun()
    edit_keeping_size_and_time(Path(file), old, new)
    assert rerun()[0][0].outcome == "failed"


def test_a_comment_moves_the_line_of_a_problem_without_a_compile(rerun):
    Path("sizes.yaml").write_text("vars: {hidden: 32}\n")
    [first], _ = rerun()
    Path("case.yaml").write_text(f"# One more line.\n{SHARED}")
    [second], _ = rerun()
    assert second.cached
    assert second.problems[0].place.line == first.problems[0].place.line + 1


def test_an_include_that_is_gone_or_leads_elsewhere_counts(rerun):
    rerun()
    Path("sizes.yaml").unlink()
    assert rerun()[0][0].outcome == "invalid"
    Path("other.yaml").write_text("vars: {hidden: 32}\n")
    Path("sizes.yaml").symlink_to("other.yaml")
    assert rerun()[0][0].outcome == "failed"


def test_other_options_are_judged_again(rerun):
    Path("case.yaml").write_text(SHARED.replace("8}", "8, pipeline_result_broadcast: true}", 1))
    assert rerun()[0][0].outcome == "passed"
    assert rerun(strict=True)[0][0].outcome == "failed"
    assert rerun(timeout=0.0001)[0][0].outcome == "timeout"
    assert rerun(timeout=0.0001)[1] == {"judged"}


def test_imported_code_runs_each_time_and_needs_its_flag(rerun):
    Path("case.yaml").write_text("inputs: {x: [4]}\nlayers: {y: {import: 'net:Net', args: [x]}}\n")
    Path("net.py").write_text("from mindspore.nn import ReLU as Net\n")
    assert rerun(allow_import=True)[0][0].outcome == "passed"
    assert rerun()[0][0].outcome == "invalid"
    Path("net.py").write_text("")
    assert not rerun(allow_import=True)[0][0].outcome.good


def test_entries_that_came_with_a_copy_of_the_files_are_not_trusted(rerun):
    rerun()
    shutil.copy2("case.yaml", "copy")
    Path("copy").replace("case.yaml")
    [result], work = rerun()
    assert (result.cached, work) == (True, {"parsed", "judged"})


def test_an_entry_cannot_call_a_function():
    for function in (os.getpid, io.open, load):
        with pytest.raises(pickle.UnpicklingError):
            remembered._load(pickle.dumps(function), str)
