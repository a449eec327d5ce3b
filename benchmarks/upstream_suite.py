"""MindSpore's own parallel tests, under `pytest --virtual-devices` and under `shardcase import`.

    python benchmarks/upstream_suite.py SUITE --python ENV --results DIR

SUITE is a copy of mindspore-ai/mindspore_test at a05ce588; only its `tests` folder is needed, and
the tests write into it. ENV has MindSpore 2.7.0 and pytest. Files are imported in a seeded random
order, and a second run goes on where the first ended. `--sample N` imports N of the passing tests,
one at a time: files differ so much that this estimates the share better than a few whole files.
"""

import argparse
import ast
import hashlib
import json
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile
from pathlib import Path, PurePath
from xml.etree import ElementTree

import shardcase
from shardcase.convert.importer.destination import save, sources
from shardcase.convert.importer.importing import import_file
from shardcase.run import Options, Session
from shardcase.run.worker_python import find_installation

PYTHON_TESTS = Path("tests/ut/python")
PARALLEL = PYTHON_TESTS / "parallel"
SECONDS = 600
QUICK_FILES = 5

TestId = tuple[str, str]
"""A file, and a test in it or "" for all."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", type=Path)
    parser.add_argument("--python", help="the environment that runs the tests")
    parser.add_argument("--results", type=Path, help="keep the reports and the cases here")
    parser.add_argument("--only", choices=["pytest", "import", "report"], help="skip the rest")
    parser.add_argument("--jobs", type=int, default=1, help="files to import at a time")
    parser.add_argument("--sample", type=int, metavar="N", help="import only N random tests")
    parser.add_argument("--quick", action="store_true", help=f"only {QUICK_FILES} files")
    args = parser.parse_args()
    if not (args.suite / PARALLEL).is_dir():
        parser.error(f"{args.suite} has no folder {PARALLEL}")
    python = find_installation(args.python).executable
    with tempfile.TemporaryDirectory() as scratch:
        results = (args.results or Path(scratch)).absolute()
        results.mkdir(parents=True, exist_ok=True)
        os.chdir(args.suite)
        os.environ["PYTHONPATH"] = str(PYTHON_TESTS.absolute())  # as the suite's env.sh has it
        stems = sources([PARALLEL], on_error=print)
        files = random.Random(0).sample(list(stems), len(stems))
        files = files[:QUICK_FILES] if args.quick else files
        if args.only in (None, "pytest") and not (results / "pytest.xml").exists():
            run_pytest(python, sorted(files), results / "pytest.xml")
        outcomes = read_pytest(results / "pytest.xml", files)
        passing = shuffled(test for test, (outcome, _) in outcomes.items() if outcome == "passed")
        whole = [(str(file), "") for file in files]
        if args.only in (None, "import"):
            with suppress(KeyboardInterrupt):
                wanted = passing[: args.sample] if args.sample else whole
                run_import(python, wanted, stems, results, args.jobs)
        records = read_import(results)
        report_pytest(outcomes)
        report_sample(passing, records)
        report_files(passing, [records[key] for key in takewhile(records.__contains__, whole)])


def shuffled(tests: Iterable[TestId]) -> list[TestId]:
    """By a hash, so that a test's place does not depend on which others pass."""
    return sorted(tests, key=lambda test: hashlib.sha256("::".join(test).encode()).digest())


def run_pytest(python: str, files: list[Path], report: Path) -> None:
    folders = [Path(shardcase.__file__).parents[1], Path.cwd(), os.environ["PYTHONPATH"]]
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(map(str, folders)),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    plugins = ["-p", "shardcase.pytest_plugin", "-p", "no:cacheprovider"]
    options = ["--virtual-devices", f"--virtual-devices-timeout={SECONDS}", f"--junitxml={report}"]
    command = [python, "-m", "pytest", "-q", "--tb=line", *plugins, *options, *files]
    subprocess.run(command, env=environment, stdout=sys.stderr, check=False)


def read_pytest(report: Path, files: list[Path]) -> dict[TestId, tuple[str, str]]:
    """For each test its outcome, and its message."""
    if not report.exists():
        return {}
    modules = {".".join(file.with_suffix("").parts): str(file) for file in files}
    outcomes = {}
    for case in ElementTree.parse(report).iter("testcase"):
        dotted, name = case.get("classname") or case.get("name", ""), case.get("name", "")
        if dotted not in modules:
            dotted, _, owner = dotted.rpartition(".")
            name = f"{owner}::{name}"
        problem = next((part for part in case if part.tag in ("failure", "error", "skipped")), None)
        if dotted in modules:
            outcomes[modules[dotted], name] = (
                ("passed", "") if problem is None else (problem.tag, problem.get("message", ""))
            )
    return outcomes


def report_pytest(outcomes: dict[TestId, tuple[str, str]]) -> None:
    if not outcomes:
        return
    counts = Counter(outcome for outcome, _ in outcomes.values())
    ran = len(outcomes) - counts["skipped"]
    print(f"pytest --virtual-devices: {share(counts['passed'], ran)} of the tests that ran pass")
    print(f"  {counts['skipped']} more skip themselves")
    for (file, name), (outcome, message) in sorted(outcomes.items()):
        if outcome in ("failure", "error"):
            print(f"  {Path(file).name}::{name}: {' '.join(message.split())[:160]}")


def run_import(python: str, wanted: list[TestId], stems: dict, results: Path, jobs: int) -> None:
    done = read_import(results)
    waiting = [item for item in wanted if item not in done]
    options = Options(jobs=jobs, timeout=SECONDS, cache=None, python=python)
    with Session(options) as session, (results / "import.jsonl").open("a") as log:
        for record in session.map(lambda item: convert(session, item, stems, results), waiting):
            print(json.dumps(record), file=log, flush=True)


def convert(session: Session, item: TestId, stems: dict[Path, PurePath], results: Path) -> dict:
    file, only = item
    imported = import_file(session, Path(file), stems[Path(file)], only=only)
    if not only:
        imported = save(imported, results / "cases", overwrite=True)
    lines = [line for text in imported.texts.values() for line in text.splitlines()]
    return {
        "file": file,
        "only": only,
        "problem": imported.problem,
        "tests": {test.name: [test.outcome, test.reason] for test in imported.tests},
        "yaml_lines": sum(not line.lstrip().startswith(("#", "description:")) for line in lines),
    }


def read_import(results: Path) -> dict[TestId, dict]:
    log = results / "import.jsonl"
    records = map(json.loads, log.read_text().splitlines() if log.exists() else ())
    return {(record["file"], record["only"]): record for record in records}


def report_sample(passing: list[TestId], records: dict[TestId, dict]) -> None:
    """Only up to the first that is missing: the slow ones must not drop out of a sample."""
    if sample := list(takewhile(records.__contains__, passing)):
        print(f"shardcase import, on a random {len(sample)} of the {len(passing)} passing tests:")
        report_reasons([reason_for(name, records[file, name]) for file, name in sample])


def report_files(passing: list[TestId], records: list[dict]) -> None:
    if not records:
        return
    by_file = {record["file"]: record for record in records}
    print(f"shardcase import, on {len(records)} whole files:")
    report_reasons([reason_for(name, by_file[file]) for file, name in passing if file in by_file])
    whole = [r for r in records if r["tests"] and not any(why for _, why in r["tests"].values())]
    python = sum(lines_of_code(Path(record["file"])) for record in whole)
    yaml = sum(record["yaml_lines"] for record in whole)
    tests = sum(len(record["tests"]) for record in whole)
    print(f"  {len(whole)} files convert whole, with {tests} tests:")
    print(f"  {yaml} lines of YAML for {python} of Python ({yaml / max(python, 1):.2f})")


def reason_for(name: str, record: dict) -> str:
    """Empty if the test was converted."""
    return record["tests"].get(name, ["", record["problem"] or "it was not collected"])[1]


def report_reasons(reasons: list[str]) -> None:
    print(f"  {share(reasons.count(''), len(reasons))} of the passing tests convert")
    kinds = Counter(reason.split(": ")[0] for reason in reasons if reason)
    for kind, number in kinds.most_common():
        print(f"  {number:5} {kind}")


def lines_of_code(file: Path) -> int:
    """Without blank lines, comments and docstrings."""
    text = file.read_text(encoding="utf-8")
    docstrings = {
        number
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        for number in range(node.lineno, node.end_lineno + 1)
    }
    lines = enumerate(map(str.strip, text.splitlines()), 1)
    return sum(bool(line) and line[0] != "#" and number not in docstrings for number, line in lines)


def share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({100 * part / max(whole, 1):.1f} %)"


if __name__ == "__main__":
    main()
