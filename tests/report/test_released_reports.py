"""Reports that version 0.1.0 wrote keep opening, whole. Never write these files again.

They come from `shardcase run cases --json whole.json`, and from the same with `--partition`.
Each holds its case files under `sources`. `merged.json` is that version's merge of the two parts.
"""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from report.samples import shardcase

RELEASED = Path(__file__).with_name("released")
WHOLE, MERGED = RELEASED / "whole.json", RELEASED / "merged.json"
PARTS = sorted(RELEASED.glob("part-*.json"))


def only_known(new, old):
    """The new data without the keys that were added later."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: only_known(value, old[key]) for key, value in new.items() if key in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(only_known, new, old))
    return new


@pytest.mark.parametrize(("inputs", "expected"), [([WHOLE], WHOLE), (PARTS, MERGED)])
def test_merge_keeps_every_field(tmp_path, inputs, expected):
    files = {kind: tmp_path / f"out.{kind}" for kind in ("json", "junit", "html")}
    ended = shardcase("merge", *inputs, *(f"--{kind}={file}" for kind, file in files.items()))
    assert (ended.exit_code, ended.stderr) == (1, "")
    old, new = (json.loads(file.read_text()) for file in (expected, files["json"]))
    del old["shardcase"]
    assert only_known(new, old) == old

    endings = {
        test.get("name"): next((e.get("type") for e in test if e.get("type")), "passed")
        for test in ElementTree.parse(files["junit"]).iter("testcase")
    }
    assert endings == {case["id"]: case["outcome"] for case in old["cases"]}
    assert all(case["id"] in files["html"].read_text() for case in old["cases"])


def test_merge_replaces_what_that_version_merged(tmp_path):
    earlier = shutil.copy(MERGED, tmp_path)
    assert shardcase("merge", *PARTS, "--json", earlier).exit_code == 1


def test_diff_reads_outcomes_and_plans(tmp_path):
    assert shardcase("diff", WHOLE, MERGED).exit_code == 0
    changed = tmp_path / "changed.json"
    changed.write_text(WHOLE.read_text().replace('"w1": [8, 4]', '"w1": [8, 2]'))
    ended = shardcase("diff", WHOLE, changed)
    assert (ended.exit_code, "slice of `w1` [8, 4] -> [8, 2]" in ended.output) == (1, True)
