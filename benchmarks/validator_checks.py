"""The share of MindSpore's `ParallelValidator` checks that `shardcase import` carries over.

    python benchmarks/validator_checks.py SUITE --python ENV --results DIR

SUITE and ENV are as for upstream_suite.py. It imports every test that uses the validator. A check
is one asserted call of a `check_...` method in a converted test; a call in a loop or a helper
counts once for each set of arguments. A second run goes on where the first ended.
"""

import argparse
import ast
import json
import os
import tempfile
from collections import Counter
from pathlib import Path, PurePath

from upstream_suite import PARALLEL, PYTHON_TESTS, SECONDS, share

from shardcase.convert.importer.destination import save, sources
from shardcase.convert.importer.importing import import_file
from shardcase.run import Options, Session


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", type=Path)
    parser.add_argument("--python", help="the environment that runs the tests")
    parser.add_argument("--results", type=Path, help="keep the records and the cases here")
    parser.add_argument("--jobs", type=int, default=1, help="files to import at a time")
    parser.add_argument("--match", default="*", metavar="GLOB", help="only files with such names")
    args = parser.parse_args()
    if not (args.suite / PARALLEL).is_dir():
        parser.error(f"{args.suite} has no folder {PARALLEL}")
    python = args.python and str(Path(args.python).absolute())
    with tempfile.TemporaryDirectory() as scratch:
        results = (args.results or Path(scratch)).absolute()
        results.mkdir(parents=True, exist_ok=True)
        os.chdir(args.suite)
        os.environ["PYTHONPATH"] = str(PYTHON_TESTS.absolute())
        stems = {
            file: stem
            for file, stem in sources([PARALLEL], on_error=print).items()
            if file.match(args.match) and b"ParallelValidator" in file.read_bytes()
        }
        log = results / "checks.jsonl"
        waiting = [file for file in stems if str(file) not in read_records(log)]
        options = Options(jobs=args.jobs, timeout=SECONDS, cache=None, python=python)
        with Session(options) as session, log.open("a") as out:
            for record in session.map(lambda f: convert(session, f, stems[f], results), waiting):
                print(json.dumps(record), file=out, flush=True)
        records = read_records(log)
        report([records[str(file)] for file in stems])


def convert(session: Session, file: Path, stem: PurePath, results: Path) -> dict:
    imported = import_file(session, file, stem, " or ".join(users_of_the_validator(file)))
    imported = save(imported, results / "cases", overwrite=True)
    checks = [
        [check.validator_check, check.line, "" if check in test.carried else check.obstacle or "?"]
        for test in imported.tests
        for check in (*test.carried, *test.dropped)
        if check.validator_check and not test.reason
    ]
    tests = {test.name: test.reason for test in imported.tests if test.outcome == "passed"}
    return {"file": str(file), "problem": imported.problem, "tests": tests, "checks": checks}


def users_of_the_validator(file: Path) -> list[str]:
    """The tests that name the validator, or a function or class of their file that does."""
    tree = ast.parse(file.read_bytes())
    names = {
        node.name: {getattr(part, "id", getattr(part, "attr", "")) for part in ast.walk(node)}
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.ClassDef)
    }
    users = {"ParallelValidator"}
    while more := {name for name, used in names.items() if used & users} - users:
        users |= more
    return sorted(name for name in users if name.startswith("test")) or ["ParallelValidator"]


def read_records(log: Path) -> dict[str, dict]:
    lines = log.read_text().splitlines() if log.exists() else []
    return {record["file"]: record for record in map(json.loads, lines)}


def report(records: list[dict]) -> None:
    reasons = [reason for record in records for reason in record["tests"].values()]
    checks = [check for record in records for check in record["checks"]]
    lost = Counter(obstacle for _, _, obstacle in checks if obstacle)
    print(f"{len(records)} files; {share(reasons.count(''), len(reasons))} passing tests convert")
    print(f"{share(len(checks) - lost.total(), len(checks))} of their checks are carried over")
    for method, total in Counter(method for method, _, _ in checks).most_common():
        carried = sum(name == method and not obstacle for name, _, obstacle in checks)
        print(f"  {method}: {share(carried, total)}")
    print("not carried over:")
    for obstacle, number in lost.most_common():
        print(f"  {number:5} {obstacle}")


if __name__ == "__main__":
    main()
