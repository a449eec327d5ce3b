"""How many of MindSpore's own parallel scripts get a plan, unchanged, and why the others don't.

    python benchmarks/scripts.py DOCS TESTS [--only TEXT] [--python ENV]

DOCS is a copy of mindspore-ai/docs with `docs/sample_code`, and TESTS a copy of MindSpore's
repository with `tests/st/auto_parallel`. Nothing is written into them. It takes about ten minutes.

A script is chosen by its text alone: its file sets a parallel mode or uses AutoParallel, and it
does not ask for PyNative mode. Of the tests, it takes each function that is started with `msrun`
or `mpirun`, on the number of devices in that command. It compiles rank 0.
Data sets are a few generated images.
"""

import argparse
import ast
import json
import os
import re
import shutil
import struct
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from shardcase.api import Options, Session, load_text

PARALLEL = re.compile(r"AutoParallel\(|parallel_mode\s*=")
LAUNCH = re.compile(
    r"(?:msrun .*?--worker_num=|mpirun .*?-n )(\d+).*?([\w/]+\.py)(?:::(\w+))?", re.DOTALL
)
IMAGES = 512


@dataclass(frozen=True)
class Launch:
    file: Path
    devices: int
    function: str | None = None

    @property
    def name(self) -> str:
        return f"{self.file.parent.name}/{self.file.name}" + f"::{self.function}" * bool(
            self.function
        )


def sample_code(folder: Path) -> Iterator[Launch]:
    """A sample runs on the devices that a shell script beside it gives it, or else on 8."""
    for file in sorted(folder.rglob("*.py")):
        text = file.read_text()
        if PARALLEL.search(text) and "PYNATIVE_MODE" not in text:
            shell = "\n".join(script.read_text() for script in sorted(file.parent.glob("*.sh")))
            counts = (int(n) for n, name, _ in LAUNCH.findall(shell) if name == file.name)
            devices = next(counts, 8)
            functions = re.findall(rf"\b{re.escape(file.name)}::(\w+)", shell) or test_functions(
                text
            )
            yield from (Launch(file, devices, name) for name in dict.fromkeys(functions) or [None])


def test_functions(text: str) -> dict[str, str]:
    """What pytest would call, each with its code."""
    return {
        node.name: ast.unparse(node)
        for node in ast.parse(text).body
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test_")
    }


def system_tests(folder: Path) -> Iterator[Launch]:
    found: dict[tuple[Path, str | None], int] = {}
    for devices, name, function in (it for text in commands(folder) for it in LAUNCH.findall(text)):
        file = folder / Path(name).name
        if not file.is_file() or not PARALLEL.search(text := file.read_text()):
            continue
        tests = test_functions(text)
        for chosen in [function] if function else list(tests) or [None]:
            if "pynative" not in tests.get(chosen or "", "").lower():
                found.setdefault((file, chosen), int(devices))
    return (Launch(file, devices, function) for (file, function), devices in found.items())


def commands(folder: Path) -> Iterator[str]:
    """The shell scripts, and the strings in the tests."""
    yield from (file.read_text() for file in sorted(folder.glob("*.sh")))
    for file in sorted(folder.glob("*.py")):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.JoinedStr):
                yield ast.unparse(node)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value


def write_data(folder: Path) -> None:
    """MNIST and CIFAR-10 in their own formats, with black images."""
    folder.mkdir(parents=True, exist_ok=True)
    images = struct.pack(">4I", 2051, IMAGES, 28, 28) + bytes(IMAGES * 28 * 28)
    (folder / "train-images-idx3-ubyte").write_bytes(images)
    (folder / "train-labels-idx1-ubyte").write_bytes(
        struct.pack(">2I", 2049, IMAGES) + bytes(IMAGES)
    )
    with (folder / "data_batch_1.bin").open("wb") as cifar:
        cifar.truncate(10_000 * 3073)


def case_text(launch: Launch, data: Path) -> str:
    script = {"file": launch.file.name, "env": {"DATA_PATH": str(data)}}
    if launch.function:
        script["function"] = launch.function
    return json.dumps(
        {
            "script": script,
            "parallel": {"device_num": launch.devices, "global_rank": 0},
            "timeout": 300,
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("docs", type=Path)
    parser.add_argument("tests", type=Path)
    parser.add_argument("--only", default="", help="a regular expression for the names to run")
    parser.add_argument("--python", help="the environment whose MindSpore compiles")
    parser.add_argument("--list", action="store_true", help="only list the chosen scripts")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data, samples = Path(scratch, "data"), Path(scratch, "sample_code")
        shutil.copytree(arguments.docs / "docs/sample_code", samples)
        write_data(data)
        for folder in ("multiple_mix/MNIST_Data/train", "graceful_exit/MNIST_Data/train"):
            write_data(samples / folder)  # these samples look for it in their own folder
        groups = {
            "docs/sample_code": sample_code(samples),
            "tests/st/auto_parallel": system_tests(
                arguments.tests.resolve() / "tests/st/auto_parallel"
            ),
        }
        with Session(Options(jobs=1, cache=None, python=arguments.python)) as session:
            for title, launches in groups.items():
                chosen = [launch for launch in launches if re.search(arguments.only, launch.name)]
                if arguments.list:
                    print(*(f"{it.name} on {it.devices}" for it in chosen), sep="\n")
                    continue
                plans = sum(gets_a_plan(session, launch, data) for launch in chosen)
                print(f"{title}: {plans} of {len(chosen)} get a plan\n")


def gets_a_plan(session: Session, launch: Launch, data: Path) -> bool:
    os.chdir(launch.file.parent)
    (case,) = load_text(case_text(launch, data), allow_import=True)
    result = session.judge(case)
    print(f"{result.outcome.value:8} {result.seconds:5.1f} s  {launch.name}", flush=True)
    for problem in result.problems:
        print(f"    {problem.place}  {problem.message}", *problem.details[-3:], sep="\n      ")
    for warning in result.warnings:
        print(f"    warning: {warning.message}")
    return bool(result.plans)


if __name__ == "__main__":
    main()
