"""From a case to its result: which jobs to ask for, and what their answers mean.

The modules that explain a fault are imported where one is found, so that a good run starts sooner.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from shardcase.case.case import Case, InvalidCase, Mark
from shardcase.problem import Keys, Problem
from shardcase.program.user_code import Script
from shardcase.protocol.answers import (
    Answer,
    Called,
    CallMiss,
    Compiled,
    Crash,
    Invalid,
    Refusal,
    Reply,
    Timeout,
)
from shardcase.protocol.code_jobs import Raised
from shardcase.protocol.comparison import Numerics, Tolerance
from shardcase.protocol.jobs import CallJob, CompileJob, Job
from shardcase.verdict.asking import Asker, HeadStart
from shardcase.verdict.expectations import misses
from shardcase.verdict.expected_warnings import with_expected_warnings
from shardcase.verdict.fitting import estimate_warnings
from shardcase.verdict.numerics import numerics_problem
from shardcase.verdict.questions_of_a_case import questions_of
from shardcase.verdict.result import Outcome, Result
from shardcase.verdict.stage_pairs import unpaired_transfers
from shardcase.verdict.warnings import warnings

_WORST_FIRST = (Outcome.INVALID, Outcome.FAILED, Outcome.UNVERIFIED)


@dataclass(frozen=True)
class Rules:
    mindspore: str
    """The version that compiles the cases."""
    numerics: bool = False
    strict: bool = False


def judge(
    case: Case | InvalidCase,
    ask: Callable[[Job], Reply],
    rules: Rules,
    head_start: HeadStart | None = None,
) -> Result:
    """Without `head_start`, the case's jobs run one after another."""
    if isinstance(case, InvalidCase):
        return Result(case, Outcome.INVALID, case.problems)
    if case.skip and _applies(case.skip, rules):
        return Result(case, Outcome.SKIPPED, reason=case.skip.reason)
    answer_to = Asker(ask, head_start, questions_of(case))
    answer = _answer(case, answer_to, rules)
    result = _result(case, answer, answer_to)
    replies = answer_to.replies
    result = replace(
        result,
        warnings=_distinct([*case.warnings, *result.warnings]),
        seconds=sum(reply.seconds for reply in replies),
        cached=all(reply.cached for reply in replies),
        log=replies[0].log,
    )
    result = with_expected_warnings(case, result)
    if crashes := [reply.answer for reply in replies if isinstance(reply.answer, Crash)]:
        from shardcase.verdict.crashes import crash_problem, is_fault_of_the_case

        # An exception in our own code counts, also in a variant that was only tried for a message.
        if ours := [crash_problem(case, crash) for crash in crashes if crash.owner == "shardcase"]:
            problems = _distinct([*result.problems, *ours])
            return replace(result, outcome=Outcome.CRASHED, problems=problems)
        if isinstance(answer, Crash) and not is_fault_of_the_case(case, answer):
            return result  # `xfail` does not apply: this crash says nothing about the case
    if rules.strict:
        result = _warnings_as_problems(result)
    if case.xfail and _applies(case.xfail, rules):
        return _apply_xfail(case, result, case.xfail)
    return result


def _answer(case: Case, answer_to: Asker, rules: Rules) -> Answer:
    if case.program.mode == "pynative":
        expected = case.expect.calls or (None,) * len(case.program.calls)
        return answer_to(CallJob(case.program, expected))
    compile_only = CompileJob(case.program, case.ranks)
    tolerance = case.expect.numerics or (Tolerance() if rules.numerics else None)
    if case.expect.errors:
        tolerance = None
    if case.code:
        return _code_answer(case, answer_to, tolerance)
    if tolerance is None:
        return answer_to(compile_only)
    from shardcase.verdict.evaluating import evaluated_net

    answer = evaluated_net(case, answer_to, tolerance)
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
    return _not_evaluated(case, compiled, answer)


def _code_answer(case: Case, answer_to: Asker, tolerance: Tolerance | None) -> Answer:
    from shardcase.verdict.code_answers import code_answer
    from shardcase.verdict.evaluating import code_numerics

    compiled = code_answer(case, answer_to, tolerance)
    if tolerance is None or not isinstance(compiled, Compiled) or compiled.numerics:
        return compiled
    answer = code_numerics(case, compiled, answer_to, tolerance)
    if isinstance(answer, Timeout) or (isinstance(answer, Crash) and answer.owner != "shardcase"):
        return _not_evaluated(case, compiled, answer)
    return replace(compiled, numerics=answer) if isinstance(answer, Numerics) else answer


def _not_evaluated(case: Case, compiled: Compiled, answer: Crash | Timeout) -> Compiled:
    from shardcase.verdict.crashes import crash_problem

    failure = crash_problem(case, answer) if isinstance(answer, Crash) else _timeout_problem(answer)
    numerics = Numerics(False, obstacle=f"while evaluating, {failure.message}", fix=failure.fix)
    return replace(compiled, numerics=numerics)


def _result(case: Case, answer: Answer, answer_to: Callable[[Job], Answer]) -> Result:
    match answer:
        case Invalid(findings):
            return Result(case, Outcome.INVALID, tuple(map(case.source.problem, findings)))
        case Crash():
            from shardcase.verdict.crashes import explain_crash

            return Result(case, Outcome.CRASHED, (explain_crash(case, answer, answer_to),))
        case Timeout():
            return Result(case, Outcome.TIMEOUT, (_timeout_problem(answer),))
        case Refusal():
            return _refused(case, answer, answer_to)
        case Raised():
            return _raised(case, answer)
        case Compiled() | Called():
            return _accepted(case, answer, answer_to)
    from shardcase.verdict.eager_problems import eager_result

    return eager_result(case, answer)


def _refused(case: Case, refusal: Refusal, answer_to: Callable[[Job], Answer]) -> Result:
    from shardcase.verdict.expected_errors import error_misses
    from shardcase.verdict.known_bugs import Evidence, with_known_bugs
    from shardcase.verdict.refusal import explain_refusal

    if not case.expect.errors:
        problem = explain_refusal(case, refusal, answer_to)
        if not case.code:  # to recognise a known bug, we change the case
            problem = with_known_bugs(problem, Evidence(case, refusal, answer_to))
        return Result(case, Outcome.FAILED, (problem,), refusal=problem)
    problem = explain_refusal(case, refusal)
    found = list(error_misses(case, refusal))
    if found:
        found.append((Outcome.FAILED, problem))
    return replace(_worst_result(case, found, ()), refusal=problem)


def _raised(case: Case, raised: Raised) -> Result:
    """MindFormers refuses a config by an exception. A script's own exception is no refusal."""
    from shardcase.verdict.expected_errors import error_misses
    from shardcase.verdict.raised import raised_problem

    problem = raised_problem(case, raised)
    if isinstance(case.code, Script):
        return Result(case, Outcome.FAILED, (problem,))
    found = list(error_misses(case, Refusal(raised.exception)))
    if found or not case.expect.errors:
        found.append((Outcome.FAILED, problem))
    return replace(_worst_result(case, found, ()), refusal=problem)


def _accepted(case: Case, answer: Compiled | Called, answer_to: Callable[[Job], Answer]) -> Result:
    found = []
    for error in case.expect.errors:
        message = f"MindSpore accepted the case; expected a refusal that matches `{error.pattern}`"
        found.append((Outcome.FAILED, Problem(message, case.source.place(error.keys))))
    warned = [case.source.problem(warning) for warning in answer.warnings]
    if isinstance(answer, Called):
        found += [(Outcome.FAILED, _call_problem(case, miss)) for miss in answer.misses]
        return _worst_result(case, found, warned)
    found += misses(case, answer.plans)
    if not (answer.numerics and answer.numerics.stall):  # which says the same, and more
        found += [(Outcome.FAILED, problem) for problem in unpaired_transfers(case, answer.plans)]
    if not case.code:
        warned += warnings(case, answer.plans)
    warned += estimate_warnings(case, answer.plans)
    if answer.doubts:
        from shardcase.verdict.compiler_warnings import doubts

        warned += doubts(case, answer)
    numerics = answer.numerics
    if numerics and (problem := numerics_problem(case, numerics)):
        if numerics.wrong and case.code:
            found.append((Outcome.FAILED, problem))
        elif numerics.wrong:
            from shardcase.verdict.known_bugs import Evidence, with_known_bugs

            evidence = Evidence(case, answer, answer_to)
            found.append((Outcome.FAILED, with_known_bugs(problem, evidence)))
        elif case.expect.numerics and not numerics.verified:
            found.append((Outcome.UNVERIFIED, problem))
        else:
            warned.append(problem)
    return replace(_worst_result(case, found, warned), plans=answer.plans, numerics=numerics)


def _worst_result(
    case: Case, found: Sequence[tuple[Outcome, Problem]], warned: Sequence[Problem]
) -> Result:
    outcomes = (outcome for outcome, _ in found)
    worst = min(outcomes, key=_WORST_FIRST.index, default=Outcome.PASSED)
    return Result(case, worst, tuple(problem for _, problem in found), tuple(warned))


def _call_problem(case: Case, miss: CallMiss) -> Problem:
    cell = case.program.cells[case.program.calls[miss.call].cell]
    subject = f"call {miss.call} to `{cell.name}`"
    keys: Keys = ("calls", miss.call, "expect")
    if miss.result is not None:
        subject, keys = f"result {miss.result} of {subject}", (*keys, miss.result)
    return Problem(f"{subject} {miss.message}", case.source.place(keys))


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


def _apply_xfail(case: Case, result: Result, xfail: Mark) -> Result:
    if result.outcome in (Outcome.FAILED, Outcome.CRASHED):
        return replace(result, outcome=Outcome.XFAILED, reason=xfail.reason)
    if result.outcome != Outcome.PASSED:
        return result
    place = case.source.place(("xfail",), key=True)
    problem = Problem("the case is marked `xfail`, and it passed", place, "remove `xfail`")
    return replace(result, outcome=Outcome.XPASSED, problems=(problem,), reason=xfail.reason)


def _applies(mark: Mark, rules: Rules) -> bool:
    if mark.mindspore is None:
        return True
    from packaging.specifiers import SpecifierSet  # slow to import, and seldom needed

    return SpecifierSet(mark.mindspore).contains(rules.mindspore, prereleases=True)
