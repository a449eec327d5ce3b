"""`sweep --numerics` over the operator library: how many strategies compile to wrong numbers.

A pair is an operator and one strategy for it, on 4 or 8 devices, forward or with gradients. Each
sweep is appended to LOG when it ends, and a second run goes on where the first stopped.

Usage: python benchmarks/hunt.py LOG [--quick] [--cap N] [--step STEP] [--only NAME]... [--report]
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from shardcase.case import Case, load
from shardcase.run import Options, Session
from shardcase.search import CannotStart, Sweep, SweepError, SweepResult
from shardcase.verdict.numerics import numerics_problem

LIBRARY = Path(__file__).parents[1] / "cases" / "operators"
PASSES = (("forward", 4), ("forward", 8), ("gradients", 4), ("gradients", 8))
QUICK = ("MatMul", "UnsortedSegmentMax")
COLUMNS = ("candidates", "tried", "legal", "verified", "unverified", "wrong", "crashed")
# Operators of these kinds share their sharding code, so they come last, with a quarter of the cap.
ALIKE = {"activation", "broadcast", "comparison", "elementwise", "fft"}


@dataclass(frozen=True)
class Target:
    operator: str
    step: str
    devices: int
    case: Case

    @property
    def key(self) -> tuple[str, str, int]:
        return self.operator, self.step, self.devices


def targets(library: Path, only: list[str]) -> Iterator[Target]:
    """From each operator's file, the first forward case and the first with gradients."""
    found: dict[str, dict[str, Case]] = {"forward": {}, "gradients": {}}
    for case in load(str(library)):
        name = Path(case.file).stem
        if isinstance(case, Case) and not case.expect.errors and (not only or name in only):
            step = "forward" if case.program.step == "forward" else "gradients"
            found[step].setdefault(name, case)
    for step, devices in PASSES:
        for name, case in sorted(found[step].items(), key=lambda i: bool(ALIKE & {*i[1].tags})):
            parallel = case.program.parallel | {"device_num": devices}
            program = replace(case.program, parallel=parallel)
            yield Target(name, step, devices, replace(case, program=program, timeout=120))


def hunt(session: Session, target: Target, cap: int) -> dict[str, Any]:
    layers = target.case.program.main.layers
    own = [name for name, layer in layers.items() if layer.target == target.operator]
    record: dict[str, Any] = dict(zip(("operator", "step", "devices"), target.key, strict=True))
    if not target.case.expect.numerics:
        return record | {"left_out": "the library has no numerics for it"}
    budget = max(cap // 4, 2) if ALIKE & {*target.case.tags} else cap
    try:
        findings = Sweep(session, target.case, own, budget).run(search_modes=())
    except SweepError as error:
        return record | {"left_out": str(error)}
    except CannotStart as error:
        return record | {"left_out": error.result.problems[0].message}
    return record | measured(findings)


def measured(findings: SweepResult) -> dict[str, Any]:
    crashes = [trial for trial in findings.trials if trial.ending in ("crashed", "timeout")]
    return {
        "case": findings.case.id,
        "enumerated": findings.coverage == "enumerated",
        "candidates": findings.candidates,
        "tried": len(findings.trials),
        "legal": sum(trial.compiles for trial in findings.trials),
        "verified": len(findings.verified),
        "unverified": sum(map(len, findings.unverified)),
        "wrong": len(findings.wrong),
        "crashed": len(crashes),
        "obstacles": [group[0].numerics.obstacle for group in findings.unverified],
        "crashes": [(trial.choice[0], trial.reason) for trial in crashes],
        "wrong_strategies": [
            (trial.choice[0], numerics_problem(findings.case, trial.numerics).message)
            for trial in findings.wrong
        ],
    }


def read(log: Path) -> dict[tuple[str, str, int], dict[str, Any]]:
    """A later line replaces an earlier one."""
    records = map(json.loads, log.read_text().splitlines()) if log.exists() else ()
    return {(each["operator"], each["step"], each["devices"]): each for each in records}


def report(records: list[dict[str, Any]]) -> None:
    swept = [record for record in records if "left_out" not in record]
    print(f"| step | devices | operators | enumerated | {' | '.join(COLUMNS)} |")
    print("|---" + "|--:" * (len(COLUMNS) + 3) + "|")
    rows = {key: [r for r in swept if (r["step"], r["devices"]) == key] for key in PASSES}
    for (step, devices), rows_of_pass in (rows | {("all", ""): swept}).items():
        if not rows_of_pass:
            continue
        sums = [sum(row[key] for row in rows_of_pass) for key in ("enumerated", *COLUMNS)]
        cells = " | ".join(f"{number:,}" for number in (len(rows_of_pass), *sums))
        print(f"| {step} | {devices} | {cells} |")
    for key in ("wrong", "crashed"):
        counts: Counter[str] = Counter()
        for record in swept:
            counts[record["operator"]] += record[key]
        print(f"\n{key}:", ", ".join(f"{name} {n}" for name, n in sorted((+counts).items())))
    print("\nleft out:", ", ".join(sorted({r["operator"] for r in records if "left_out" in r})))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("log", type=Path, help="one line of JSON for each sweep")
    parser.add_argument("--quick", action="store_true", help="two operators, forward on 4 devices")
    parser.add_argument("--cap", type=int, default=40, help="candidates to try in one sweep")
    parser.add_argument("--step", choices=["forward", "gradients"], help="only these passes")
    parser.add_argument("--only", action="append", default=[], metavar="NAME", help="an operator")
    parser.add_argument("--partition", default="1/1", metavar="I/N", help="every Nth sweep")
    parser.add_argument("--library", type=Path, default=LIBRARY)
    parser.add_argument("--report", action="store_true", help="only print what LOG holds")
    parser.add_argument("-j", "--jobs", type=int)
    args = parser.parse_args()
    if not args.report:
        done = read(args.log)
        wanted = targets(args.library, [*QUICK] if args.quick else args.only)
        if args.quick:
            wanted = (target for target in wanted if target.key[1:] == PASSES[0])
        wanted = (target for target in wanted if args.step in (None, target.step))
        part, parts = map(int, args.partition.split("/"))
        todo = [target for target in [*wanted][part - 1 :: parts] if target.key not in done]
        with Session(Options(jobs=args.jobs, numerics=True, cache=None)) as session:

            def logged(target: Target) -> None:
                line = json.dumps(hunt(session, target, args.cap)) + "\n"
                with args.log.open("a") as log:
                    log.write(line)

            for _ in session.map(logged, todo):
                pass
    report([*read(args.log).values()])


if __name__ == "__main__":
    main()
