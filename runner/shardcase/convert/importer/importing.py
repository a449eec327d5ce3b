"""One Python test file to case files. A case is kept only if it compiles as its test did."""

import os
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath

from shardcase.case import Case, InvalidCase, dump, load_text
from shardcase.convert.importer import grouping
from shardcase.convert.importer.carrying import carry, questions_for
from shardcase.convert.importer.equivalence import difference, error_pattern, with_paths
from shardcase.convert.importer.spelling import Data, case_data, expectations
from shardcase.engine.virtual.support import UnsupportedError
from shardcase.program.model import Program
from shardcase.protocol.answers import Crash, Invalid, Refusal, Reply, Timeout
from shardcase.protocol.tracing import (
    Assertion,
    CaughtCompile,
    Claim,
    Fingerprinted,
    FingerprintJob,
    Traced,
    TracedTest,
    TraceJob,
)
from shardcase.run import Session
from shardcase.verdict.judging import Rules, judge
from shardcase.verdict.result import Outcome

# The worker limits the import and each test itself, so that one test can't cost the others.
_ANY_TIME, _ANY_MEMORY = 1e6, 1 << 60


@dataclass(frozen=True)
class ImportedTest:
    name: str
    outcome: str
    """The outcome of the Python test: passed, failed or skipped."""
    reason: str = ""
    """Why it is not converted."""
    cases: tuple[tuple[PurePath, str], ...] = ()
    """For each of its compiles, the file and the name under `cases`, if there is one."""
    dropped: tuple[Assertion, ...] = ()
    """The test's assertions that its cases do not check."""
    carried: tuple[Assertion, ...] = ()


@dataclass(frozen=True)
class ImportedFile:
    source: Path
    tests: tuple[ImportedTest, ...] = ()
    texts: dict[PurePath, str] = field(default_factory=dict)
    problem: str = ""
    """Why the file's tests could not be run."""


class _NotConverted(Exception):
    pass


@dataclass(frozen=True)
class _Draft:
    """A case that has been compiled, and found equal to its original."""

    test: str
    name: str
    net: str
    data: Data
    case: Case
    claims: frozenset[Claim]
    """Those of the test's claims about this compile that the case checks."""


def import_file(
    session: Session, source: Path, stem: PurePath, keyword: str = "", only: str = ""
) -> ImportedFile:
    """Runs the file, and writes nothing. One net goes to `stem.yaml`, several into `stem/`."""
    folders = (*filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)), ".")
    paths = tuple(str(Path(folder).absolute()) for folder in folders)
    _, memory = session.options.limits(for_code=True)
    job = TraceJob(str(source.absolute()), paths, session.options.timeout, memory, keyword, only)
    traced = session.ask(job, _ANY_TIME, memory=_ANY_MEMORY).answer
    if not isinstance(traced, Traced):
        return ImportedFile(source, problem=_why_no_answer(traced))
    tests: list[ImportedTest] = []
    drafts: list[_Draft] = []
    for test in traced.tests:
        try:
            own = list(_drafts(session, test, {draft.name for draft in drafts}))
        except UnsupportedError:
            raise
        except Exception as error:
            ours = not isinstance(error, _NotConverted)
            reason = f"internal error in shardcase: {error!r}" if ours else str(error)
            tests.append(ImportedTest(test.name, test.outcome, reason))
            continue
        drafts += own
        tests.append(
            ImportedTest(test.name, test.outcome, "", (), *_dropped_and_carried(test, own))
        )
    texts, places = _files(drafts, source.name, stem)
    tests = [
        replace(test, cases=tuple(places[d.name] for d in drafts if d.test == test.name))
        for test in tests
    ]
    return ImportedFile(source, tuple(tests), texts, traced.problem)


def _why_no_answer(answer: object) -> str:
    if isinstance(answer, Timeout) or (isinstance(answer, Crash) and "SIGALRM" in answer.reason):
        return "it ran out of time"
    return f"the worker {answer.reason}" if isinstance(answer, Crash) else "it was refused"


def _drafts(session: Session, test: TracedTest, taken: set[str]) -> Iterator[_Draft]:
    if test.outcome != "passed":
        what = "is skipped" if test.outcome == "skipped" else "fails on the virtual devices"
        raise _NotConverted(f"it {what}: {test.reason}".removesuffix(": "))
    if not test.compiles:
        raise _NotConverted("it compiles no Cell")
    for caught in test.compiles:
        if caught.program is None:
            raise _NotConverted(f"it {caught.obstacle}")
    for number in range(1, len(test.compiles) + 1):
        wanted = _word(test.name.replace("::test_", "_").removeprefix("test_"))
        name = _unused(f"{wanted}_{number}" if len(test.compiles) > 1 else wanted, taken)
        taken.add(name)
        yield _draft(session, test, number - 1, name)


def _draft(session: Session, test: TracedTest, index: int, name: str) -> _Draft:
    caught = test.compiles[index]
    assert caught.program and caught.outcome
    data = case_data(caught.program, caught.rank)
    case = _loaded(data)
    claims = [
        claim for check in test.assertions if check.compile == index for claim in check.claims
    ]
    job = FingerprintJob(case.program, case.ranks, questions=questions_for(claims))
    reply = session.ask(job)
    if not reply.alone and _difference(caught, reply):
        reply = session.ask(job, alone=True)
    if found := _difference(caught, reply):
        raise _NotConverted(found)
    carried: frozenset[Claim] = frozenset()
    if isinstance(reply.answer, Fingerprinted):
        (plan,) = reply.answer.plans
        expect = expectations(plan)
        carried = frozenset([claim for claim in claims if carry(claim, plan, expect)])
    else:
        assert isinstance(reply.answer, Refusal)
        expect = {"error": _written_pattern(test, reply.answer) or error_pattern(reply.answer)}
    described = {"description": test.description} if test.description else {}
    data = {**described, **data, "expect": expect}
    case = _loaded(data)
    result = judge(case, lambda _job: reply, Rules(session.mindspore))
    if result.outcome is not Outcome.PASSED:
        raise _NotConverted(f"its case does not pass: {result.problems[0].message}")
    return _Draft(test.name, name, caught.net, data, case, carried)


def _difference(caught: CaughtCompile, reply: Reply) -> str | None:
    assert caught.outcome
    match reply.answer:
        case Fingerprinted(fingerprint=fingerprint) if fingerprint:
            return difference(caught.outcome, fingerprint)
        case Refusal() as refusal:
            return difference(with_paths(caught.outcome, caught.paths), refusal)
        case Invalid(findings):
            return f"the format can't say it: {findings[0].message}"
    return f"its case could not be compiled: {_why_no_answer(reply.answer)}"


def _loaded(data: Data) -> Case:
    (case,) = load_text(dump(data))
    if isinstance(case, InvalidCase):
        raise _NotConverted(f"the format can't say it: {case.problems[0].message}")
    return case


def _written_pattern(test: TracedTest, refusal: Refusal) -> str | None:
    patterns = (check.pattern for check in test.assertions if check.raises and check.pattern)
    return next((pattern for pattern in patterns if re.search(pattern, refusal.exception)), None)


def _dropped_and_carried(
    test: TracedTest, drafts: Sequence[_Draft]
) -> tuple[tuple[Assertion, ...], tuple[Assertion, ...]]:
    """The test's assertions. One is carried over only if an expectation is known to check it."""
    expected = [draft.data["expect"] for draft in drafts]
    errors = [expect["error"] for expect in expected if "error" in expect]

    def is_checked(check: Assertion) -> bool:
        if check.raises:
            return check.pattern in errors if check.pattern is not None else bool(errors)
        return bool(check.claims) and drafts[check.compile].claims.issuperset(check.claims)

    dropped = (
        replace(check, obstacle="it does not hold for the case") if check.claims else check
        for check in test.assertions
        if not is_checked(check)
    )
    return tuple(dropped), tuple(filter(is_checked, test.assertions))


def _files(
    drafts: Sequence[_Draft], source: str, stem: PurePath
) -> tuple[dict[PurePath, str], dict[str, tuple[PurePath, str]]]:
    """The text of each file, and the place of each draft."""
    nets: dict[Hashable, list[_Draft]] = {}
    for draft in drafts:
        nets.setdefault(grouping.net_of(draft.case.program), []).append(draft)
    groups = [group for net in nets.values() for group in _groups(net)]
    texts, places = {}, {}
    taken: set[str] = set()
    for group in groups:
        name = _unused(_word(group[0].net) if len(group) > 1 else group[0].name, taken)
        taken.add(name)
        file = stem / f"{name}.yaml" if len(groups) > 1 else stem.with_name(f"{stem.name}.yaml")
        origin = source if len(group) > 1 else f"{source}::{group[0].test}"
        texts[file] = f"# Imported from {' '.join(origin.split())}\n{_text(group)}"
        places.update({draft.name: (file, draft.name * (len(group) > 1)) for draft in group})
    return texts, places


def _groups(drafts: list[_Draft]) -> list[list[_Draft]]:
    """The cases of each file. One that overrides can't express exactly gets its own file."""
    if len(drafts) == 1:
        return [drafts]
    loaded = load_text(_text(drafts))
    odd = [d for d, case in zip(drafts, loaded, strict=True) if not _same(d.case, case)]
    if not odd:
        return [drafts]
    return [*_groups([draft for draft in drafts if draft is not odd[0]]), [odd[0]]]


def _text(group: Sequence[_Draft]) -> str:
    if len(group) == 1:
        return dump(group[0].data)
    return dump(grouping.file_data({draft.name: draft.data for draft in group}))


def _same(case: Case, other: Case | InvalidCase) -> bool:
    return (
        isinstance(other, Case)
        and (case.program, case.ranks, case.expect) == (other.program, other.ranks, other.expect)
        and _order(case.program) == _order(other.program)
    )


def _order(program: Program) -> list[object]:
    """The order of the program's names. Comparing two maps ignores it."""
    cells = [program.main, *(program.cells[key] for key in sorted(program.cells))]
    meshes = [[*layer.mesh] for cell in cells for layer in cell.layers.values()]
    return [*meshes, *([*cell.params, *cell.layers] for cell in cells)]


def _word(text: str) -> str:
    return re.sub(r"\W+", "_", text).strip("_")[:100] or "case"


def _unused(name: str, taken: set[str]) -> str:
    """The name, with a number if it is taken. Upper and lower case count as the same letter."""
    folded = {item.casefold() for item in taken}
    candidates = (f"{name}_{number}" if number > 1 else name for number in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate.casefold() not in folded)
