"""HyperParallel's own MindSpore tests, unchanged, on eager ranks.

    python benchmarks/hyper_parallel_suite.py COPY --results DIR [--mnist DIR]

COPY is a copy of mindspore-ai/hyper-parallel at fdd0a80; the tests write into it. The tests are
those that the wrappers under tests/mindspore/st give to `msrun`, each on as many ranks as its
wrapper asks for. Tests share their processes, and one that fails is run again by itself.
A second run with the same results folder runs only the tests without a result.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from xml.etree import ElementTree

SUITE = Path("tests/mindspore/st")
# It takes the place of msrun while the wrappers run, and only notes what they ask for.
RECORDER = '#!/bin/sh\necho "${PYTEST_CURRENT_TEST%%::*} $*" >> "$LAUNCHES"\n'
# The tests of HSDP read MNIST from a fixed path of their authors' machines.
MNIST_PLUGIN = """
import mindspore.dataset as ds
read = ds.MnistDataset
ds.MnistDataset = lambda _path, **settings: read({folder!r}, **settings)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("copy", type=Path)
    parser.add_argument("--results", type=Path, help="keep the results here")
    parser.add_argument("--mnist", type=Path, help="a folder with MNIST's training files")
    parser.add_argument("--only", default="", help="run only the tests whose ids match this")
    args = parser.parse_args()
    if not (args.copy / SUITE).is_dir():
        parser.error(f"{args.copy} has no folder {SUITE}")
    with tempfile.TemporaryDirectory() as scratch:
        results = (args.results or Path(scratch)).absolute()
        results.mkdir(parents=True, exist_ok=True)
        options = []
        if args.mnist:
            text = MNIST_PLUGIN.format(folder=str(args.mnist.absolute()))
            Path(scratch, "own_mnist.py").write_text(text)
            options = ["-p", "own_mnist"]
        os.chdir(args.copy)
        folders = filter(None, [str(Path.cwd()), scratch, os.environ.get("PYTHONPATH")])
        os.environ["PYTHONPATH"] = os.pathsep.join(folders)
        launches = find_launches(results, Path(scratch))
        saved = results / "outcomes.json"
        outcomes = json.loads(saved.read_text()) if saved.exists() else {}
        batches: dict[tuple[Path, int], list[str]] = defaultdict(list)
        for test, ranks in launches.items():
            if test not in outcomes and re.search(args.only, test):
                batches[Path(test.partition("::")[0]).parent, ranks].append(test)
        for (folder, ranks), tests in batches.items():
            outcomes |= run(folder, tests, ranks, results, options)
            # Each wrapper starts new processes, and HyperParallel keeps layouts between tests.
            for test in (test for test in tests if outcomes[test] and len(tests) > 1):
                outcomes |= run(folder, [test], ranks, results, options)
            saved.write_text(json.dumps(outcomes, indent=1))
        report(list(launches), outcomes)


def find_launches(results: Path, scratch: Path) -> dict[str, int]:
    """The id of each test, and the number of its ranks."""
    log = results / "launches.txt"
    if not log.exists():
        (scratch / "msrun").write_text(RECORDER)
        (scratch / "msrun").chmod(0o755)
        wrappers = [
            file for file in sorted(SUITE.rglob("test_*.py")) if "msrun" in file.read_text()
        ]
        variables = {"PATH": f"{scratch}{os.pathsep}{os.environ['PATH']}", "LAUNCHES": str(log)}
        command = [sys.executable, "-m", "pytest", "--import-mode=importlib", *wrappers]
        subprocess.run(command, env=os.environ | variables, capture_output=True, check=False)
    launches = {}
    for line in log.read_text().splitlines():
        wrapper, *_, target = line.split()
        name, _, test = target.partition("::")
        file = Path(wrapper).parent / name
        ranks = int(re.findall(r"--worker_num=(\d+)", line)[0])
        tests = [test] if test else re.findall(r"^def (test_\w+)", file.read_text(), re.MULTILINE)
        launches |= {f"{file}::{test}": ranks for test in tests}
    return launches


def run(
    folder: Path, tests: list[str], ranks: int, results: Path, options: list[str]
) -> dict[str, str]:
    """For each test, the first line of its failure, or an empty text if it has passed."""
    xml = results / f"run-{len(list(results.glob('run-*.txt')))}.xml"
    command = [sys.executable, "-m", "pytest", "-v", f"--junitxml={xml}", "--virtual-devices"]
    command += [f"--virtual-devices-count={ranks}", "--virtual-devices-timeout=1800", *options]
    ids = [test.removeprefix(f"{folder}/") for test in tests]
    with xml.with_suffix(".txt").open("w") as output:
        subprocess.run([*command, *ids], cwd=folder, stdout=output, stderr=output, check=False)
    found: dict[str, str] = {}
    for case in ElementTree.parse(xml).iter("testcase"):
        problems = [item for item in case if item.tag in ("failure", "error", "skipped")]
        cause = f"{problems[0].tag}: {problems[0].get('message')}" if problems else ""
        test = f"{folder}/{case.get('classname', '').rpartition('.')[2]}.py::{case.get('name')}"
        for id_ in {test, test.partition("[")[0]}:
            found[id_] = found.get(id_) or cause.partition("\n")[0]
    return {test: found.get(test, "pytest did not run it") for test in tests}


def report(tests: list[str], outcomes: dict[str, str]) -> None:
    """A test that has no result counts as a failure."""
    causes = Counter((test.partition("::")[0], outcomes.get(test, "not run")) for test in tests)
    passed = sum(count for (_, cause), count in causes.items() if not cause)
    print(f"{passed} of {len(tests)} pass ({passed / len(tests):.1%}; at least 75 %, goal 95 %)")
    for (file, cause), count in sorted(causes.items()):
        if cause:
            print(f"{count:3} {Path(file).relative_to(SUITE)}: {cause[:200]}")


if __name__ == "__main__":
    main()
