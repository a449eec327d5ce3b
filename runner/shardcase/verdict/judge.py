"""From a case to its result: which jobs to ask for, and what their answers mean."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from shardcase.case.case import Case, InvalidCase, Mark
from shardcase.problem import Keys, Problem
from shardcase.protocol.answers import (
    Answer,
    Called,
    Compiled,
    Crash,
    Invalid,
    Refusal,
    Reply,
    Timeout,
)
from shardcase.protocol.comparison import Numerics, Tolerance
from shardcase.protocol.jobs import CallJob, CompileJob, EvaluateJob, Job
from shardcase.verdict.compiler_warnings import doubts
from shardcase.verdict.crashes import crash_problem, explain_crash, is_fault_of_the_case
from shardcase.verdict.expectations import misses
from shardcase.verdict.expected_errors import error_misses
from shardcase.verdict.known_bugs import Evidence, with_known_bugs
from shardcase.verdict.numerics import judge_numerics
from shardcase.verdict.refusal import explain_refusal
from shardcase.verdict.result import Outcome, Result
from shardcase.verdict.warnings import warnings

_WORST_FIRST = (Outcome.INVALID, Outcome.FAILED, Outcome.UNVERIFIED)


@dataclass(frozen=True)
class Rules:
    mindspore: str
    """The version that compiles the cases."""
    numerics: bool = False
    strict: bool = False


def judge(case: Case | InvalidCase, ask: Callable[[Job], Reply], rules: Rules) -> Result:
    if isinstance(case, InvalidCase):
        return Result(case, Outcome.INVALID, case.problems)
    if case.skip and _applies(case.skip, rules):
        return Result(case, Outcome.SKIPPED, reason=case.skip.reason)
    replies: list[Reply] = []

    def answer_to(job: Job) -> Answer:
        replies.append(ask(job))
        return replies[-1].answer

    answer = _answer(case, answer_to, rules)
    result = _result(case, answer, answer_to)
    result = replace(
        result,
        warnings=_distinct([*case.warnings, *result.warnings]),
        seconds=sum(reply.seconds for reply in replies),
        cached=all(reply.cached for reply in replies),
        log=replies[0].log,
    )
    if ours := _our_faults(case, replies):
        problems = _distinct([*result.problems, *ours])
        return replace(result, outcome=Outcome.CRASHED, problems=problems)
    if isinstance(answer, Crash) and not is_fault_of_the_case(case, answer):
        return result  # `xfail` does not apply: this crash says nothing about the case
    if rules.strict:
        result = _warnings_as_problems(result)
    return (
        _apply_xfail(result, case.xfail) if case.xfail and _applies(case.xfail, rules) else result
    )


def _answer(case: Case, answer_to: Callable[[Job], Answer], rules: Rules) -> Answer:
    if case.program.mode == "pynative":
        expected = case.expect.calls or (None,) * len(case.program.calls)
        return answer_to(CallJob(case.program, expected))
    compile_only = CompileJob(case.program, case.ranks)
    tolerance = case.expect.numerics or (Tolerance() if rules.numerics else None)
    if tolerance is None or case.expect.errors:
        return answer_to(compile_only)
    answer = answer_to(EvaluateJob(case.program, case.ranks, tolerance))
    if not isinstance(answer, Crash | Timeout):
        return answer
    if isinstance(answer, Crash) and answer.owner not in ("mindspore", "machine"):
        return answer
    # If a compile without evaluation succeeds, the evaluation caused the crash or the timeout.
    compiled = answer_to(compile_only)
    if not isinstance(compiled, Compiled):
        return compiled
    if isinstance(answer, Crash) and answer.owner == "mindspore":
        all_ranks = answer_to(CompileJob(case.program, tuple(range(case.program.device_num))))
        if isinstance(all_ranks, Crash) and all_ranks.owner != "machine":
            return all_ranks  # the crash is on a rank that only the evaluation compiles
    failure = crash_problem(case, answer) if isinstance(answer, Crash) else _timeout_problem(answer)
    numerics = Numerics(False, obstacle=f"while evaluating, {failure.message}", fix=failure.fix)
    return replace(compiled, numerics=numerics)


def _result(case: Case, answer: Answer, answer_to: Callable[[Job], Answer]) -> Result:
    match answer:
        case Invalid(findings):
            return Result(case, Outcome.INVALID, tuple(map(case.source.problem, findings)))
        case Crash():
            return Result(case, Outcome.CRASHED, (explain_crash(case, answer, answer_to),))
        case Timeout():
            return Result(case, Outcome.TIMEOUT, (_timeout_problem(answer),))
        case Refusal():
            return _refused(case, answer, answer_to)
        case Compiled() | Called():
            return _accepted(case, answer, answer_to)
    raise TypeError(f"{type(answer).__name__} is no answer to a case")


def _refused(case: Case, refusal: Refusal, answer_to: Callable[[Job], Answer]) -> Result:
    if not case.expect.errors:
        problem = explain_refusal(case, refusal, answer_to)
        problem = with_known_bugs(problem, Evidence(case, refusal, answer_to))
        return Result(case, Outcome.FAILED, (problem,), refusal=problem)
    problem = explain_refusal(case, refusal)
    found = list(error_misses(case, refusal))
    if found:
        found.append((Outcome.FAILED, problem))
    return replace(_worst_result(case, found, ()), refusal=problem)


def _accepted(case: Case, answer: Compiled | Called, answer_to: Callable[[Job], Answer]) -> Result:
    found = [
        (
            Outcome.FAILED,
            Problem(
                f"MindSpore accepted the case; expected a refusal that matches `{error.pattern}`",
                case.source.place(error.keys),
            ),
        )
        for error in case.expect.errors
    ]
    warned = list(map(case.source.problem, answer.warnings))
    if isinstance(answer, Called):
        found += [(Outcome.FAILED, problem) for problem in _call_problems(case, answer)]
        return _worst_result(case, found, warned)
    found += misses(case, answer.plans)
    warned += warnings(case, answer.plans)
    warned += doubts(case, answer)
    if answer.numerics:
        verdict = judge_numerics(case, answer.numerics)
        warned += verdict.warnings
        evidence = Evidence(case, answer, answer_to)
        found += [
            (Outcome.FAILED, with_known_bugs(problem, evidence)) for problem in verdict.problems
        ]
        if verdict.unverified and case.expect.numerics:
            found.append((Outcome.UNVERIFIED, verdict.unverified))
        elif verdict.unverified:
            warned.append(verdict.unverified)
    return replace(_worst_result(case, found, warned), plans=answer.plans, numerics=answer.numerics)


def _our_faults(case: Case, replies: Sequence[Reply]) -> list[Problem]:
    """Exceptions in our own code, also in the variants that were only tried for a message."""
    crashes = (reply.answer for reply in replies if isinstance(reply.answer, Crash))
    return [crash_problem(case, crash) for crash in crashes if crash.owner == "shardcase"]


def _worst_result(
    case: Case, found: Sequence[tuple[Outcome, Problem]], warned: Sequence[Problem]
) -> Result:
    outcomes = (outcome for outcome, _ in found)
    worst = min(outcomes, key=_WORST_FIRST.index, default=Outcome.PASSED)
    return Result(case, worst, tuple(problem for _, problem in found), tuple(warned))


def _call_problems(case: Case, answer: Called) -> list[Problem]:
    problems = []
    for miss in answer.misses:
        call = (
            f"call {miss.call} to `{case.program.cells[case.program.calls[miss.call].cell].name}`"
        )
        subject = call if miss.result is None else f"result {miss.result} of {call}"
        keys: Keys = (
            "calls",
            miss.call,
            "expect",
            *(() if miss.result is None else (miss.result,)),
        )
        problems.append(Problem(f"{subject} {miss.message}", case.source.place(keys)))
    return problems


def _timeout_problem(timeout: Timeout) -> Problem:
    fix = "raise `timeout` in the case, or --timeout"
    return Problem(f"the worker ran over {timeout.seconds:g} s", fix=fix)


def _distinct(warned: Sequence[Problem]) -> tuple[Problem, ...]:
    return tuple(dict.fromkeys(warned))


def _warnings_as_problems(result: Result) -> Result:
    if not result.warnings or result.outcome not in (Outcome.PASSED, Outcome.FAILED):
        return result
    problems = (*result.problems, *result.warnings)
    return replace(result, outcome=Outcome.FAILED, problems=problems, warnings=())


def _apply_xfail(result: Result, xfail: Mark) -> Result:
    if result.outcome in (Outcome.FAILED, Outcome.CRASHED):
        return replace(result, outcome=Outcome.XFAILED, reason=xfail.reason)
    if result.outcome != Outcome.PASSED or not isinstance(result.case, Case):
        return result
    place = result.case.source.place(("xfail",), key=True)
    problem = Problem("the case is marked `xfail`, and it passed", place, "remove `xfail`")
    return replace(result, outcome=Outcome.XPASSED, problems=(problem,), reason=xfail.reason)


def _applies(mark: Mark, rules: Rules) -> bool:
    if mark.mindspore is None:
        return True
    from packaging.specifiers import SpecifierSet  # slow to import, and seldom needed

    return SpecifierSet(mark.mindspore).contains(rules.mindspore, prereleases=True)
