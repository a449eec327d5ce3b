import json
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from case.build.test_program import MINDFORMERS
from case.test_properties import CALLS, RICH
from case.texts import NET
from shardcase.case import json_schema
from shardcase.case.loading import is_code

ROOT = Path(__file__).parents[3]
SCHEMA = json_schema()
VALIDATOR = Draft202012Validator(SCHEMA)


def complaints(data):
    as_json = json.loads(json.dumps(data))
    return [f"{error.json_path}: {error.message}" for error in VALIDATOR.iter_errors(as_json)]


def test_the_committed_schema_is_current():
    committed = json.loads((ROOT / "schema/case.schema.json").read_text())
    assert committed == SCHEMA, "run `make schema`"
    Draft202012Validator.check_schema(SCHEMA)


def test_every_key_is_described():
    models = [SCHEMA, *SCHEMA["$defs"].values()]
    keys = [
        item
        for model in models
        if "description" in model
        for item in model.get("properties", {}).items()
    ]
    assert len(keys) > 100
    assert [name for name, key in keys if not ("description" in key or "$ref" in key)] == []


@pytest.mark.parametrize(
    "data",
    [
        RICH,
        CALLS,
        yaml.safe_load(MINDFORMERS),
        yaml.safe_load("inputs: {x: {shape: [None], dtype: ms.Float32}}\ntimeout: 1e3"),
        yaml.safe_load("layers:\n y:\n  strategy: ((2, 4), (4, 1))\n  stage: $n - 1"),
        yaml.safe_load("cases: {a: {layers: {y: null, z: {stage: null}}, matrix: null}, b: }"),
        yaml.safe_load("matrix: {n: $sizes, where: $n > 1}\nexpect: {error: 404}\nparallel: $p"),
    ],
)
def test_it_accepts_what_the_loader_does(data):
    assert complaints(data) == []


def test_it_accepts_the_case_library():
    files = [file for file in sorted((ROOT / "cases").rglob("*.yaml")) if not is_code(str(file))]
    assert files
    for file in files:
        for data in yaml.load_all(file.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            assert complaints(data) == [], file


@pytest.mark.parametrize(
    "text",
    [
        "stepp: train",
        "step: trian",
        "cases: {a: {layers: {y: {stratgy: []}}}}",
        "consts: {c: {shape: [1], dtype: float}}",
        "expect: {collectives: {Allreduce: 1}}",
        "expect: {slices: {w: [a]}}",
    ],
)
def test_it_refuses_mistakes(text):
    assert complaints(yaml.safe_load(NET + text))
