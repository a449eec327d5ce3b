"""A crash, explained: whose it is, in which pass it happened, and what to try."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

from shardcase.case.case import Case
from shardcase.problem import Keys, Problem
from shardcase.program.edits import with_layer, with_strategy
from shardcase.program.model import Program
from shardcase.program.paths import layers_by_path
from shardcase.program.search_modes import search_mode, with_search_mode
from shardcase.program.user_code import Script
from shardcase.protocol.answers import Answer, Compiled, Crash, Owner
from shardcase.protocol.crash_owner import PassLogJob
from shardcase.protocol.jobs import CompileJob, Job
from shardcase.protocol.reasons import log_messages
from shardcase.verdict.known_bugs import Evidence, with_known_bugs

_LOG_LINES = 6
_TRIALS = 6  # compiles to spend on a suggestion
_SEARCH_MODES = ("sharding_propagation", "recursive_programming", "dynamic_programming")
_EXPORT_OF_RING_ATTENTION = "value should be ValueTuple or ValueList"
_SEND_AND_RECEIVE = "set `enable_ra_send_recv: true` beside each `enable_ring_attention`"
_NOT_REPEATED = "run the case again: a second compile did not crash at that point"
_HEADLINES: dict[Owner, str] = {
    "mindspore": "MindSpore crashed",
    "imported": "imported code crashed",
    "shardcase": "internal error in shardcase",
    "devices": "shardcase's virtual devices can't run the case",
    "machine": "the machine could not run the case",
    "unknown": "the case crashed, and it is not known whose fault that is",
}
_FIXES: dict[Owner, str] = {
    "mindspore": "`shardcase export` turns the case into a script for MindSpore's maintainers",
    "imported": "run that code by itself, outside shardcase, to find the fault",
    "shardcase": "please report it, with this case",
    "devices": "real devices may run it; see docs/limits.md",
    "machine": "run the case again; if this happens again, try fewer --jobs or smaller shapes",
    "unknown": "see what it prints with `shardcase run -v`, and please report it, with this case",
}
_FIXES_FOR_CODE: dict[Owner, str] = {
    "mindspore": "`shardcase run -v` shows all that it printed, for MindSpore's maintainers",
    "imported": "see what it prints with `shardcase run -v`",
}


def is_fault_of_the_case(case: Case, crash: Crash) -> bool:
    """Whether the code under test crashed, which is all that `xfail` may expect."""
    return _owner(case, crash) in ("mindspore", "imported")


def explain_crash(case: Case, crash: Crash, answer_to: Callable[[Job], Answer]) -> Problem:
    """Describes the crash. If the compiler crashed, more compiles find its pass and a fix."""
    if crash.owner != "mindspore" or case.program.mode != "graph" or case.code:
        return crash_problem(case, crash)
    if isinstance(answer_to(CompileJob(case.program, case.ranks)), Compiled):
        # It crashed on a rank that only the evaluation compiles.
        case = replace(case, ranks=tuple(range(case.program.device_num)))
    logged = answer_to(PassLogJob(case.program, case.ranks)) if crash.signal else crash
    if not isinstance(logged, Crash) or logged.signal != crash.signal:
        return replace(crash_problem(case, crash), fix=_NOT_REPEATED)
    problem = crash_problem(case, replace(crash, compiler_pass=logged.compiler_pass))
    evidence = Evidence(case, logged, answer_to)
    known = with_known_bugs(replace(problem, fix=""), evidence)
    if known.fix:
        return known
    for variant, keys, fix in islice(_variants(case), _TRIALS):
        if evidence.plans_of(variant):
            return replace(problem, place=case.source.place(keys, key=True), fix=fix)
    if case.program.imports_code and _EXPORT_OF_RING_ATTENTION in crash.reason:
        fix = f"if the imported code uses ring attention, {_SEND_AND_RECEIVE}"
        return replace(problem, fix=fix)
    return problem


def crash_problem(case: Case, crash: Crash) -> Problem:
    owner = _owner(case, crash)
    headline = _HEADLINES[owner]
    if owner == "imported" and not crash.where:
        headline = "most likely, imported code ended the process"
    if isinstance(case.code, Script):
        headline = headline.replace("imported code", "the script")
    details: tuple[str, ...] = ()
    if crash.compiler_pass:
        headline += f" in its pass `{crash.compiler_pass}`"
    elif owner == "mindspore" and not crash.signal:
        headline = "MindSpore failed after its last pass"
    elif crash.where:
        details = (f"in {crash.where}",)
    if owner != "shardcase":  # its log has only our traceback, which `where` sums up
        details += tuple(f"log: {line}" for line in log_messages(crash.log)[-_LOG_LINES:])
    message = f"{headline}: the worker {crash.reason}"
    fixes = _FIXES | (_FIXES_FOR_CODE if case.code else {})
    return Problem(message, fix=crash.fix or fixes[owner], details=details)


def _owner(case: Case, crash: Crash) -> Owner:
    """Whose crash it is. A worker calls all code that it does not know imported, even a library."""
    has_code = case.code or case.program.imports_code
    return "unknown" if crash.owner == "imported" and not has_code else crash.owner


def _variants(case: Case) -> Iterator[tuple[Program, Keys, str]]:
    """Changes that may avoid a crash, each with its place, and what to say if it compiles."""
    program = case.program
    layers = {
        case.source.layer_keys(path): (path, layer)
        for path, layer in reversed(layers_by_path(program).items())
    }
    rings = {
        keys: layer
        for keys, (_, layer) in layers.items()
        if layer.prim_attrs.get("enable_ring_attention")
        and not layer.prim_attrs.get("enable_ra_send_recv")
    }
    if rings:
        variant = program
        for layer in rings.values():
            attrs = {**layer.prim_attrs, "enable_ra_send_recv": True}
            variant = with_layer(variant, layer, replace(layer, prim_attrs=attrs))
        fix = f"{_SEND_AND_RECEIVE}: with it the case compiles"
        yield variant, (*list(rings)[-1], "prim_attrs"), fix
    if current := search_mode(program):
        for mode in _SEARCH_MODES:
            if mode != current:
                fix = f"try `search_mode: {mode}`: with it the case compiles"
                yield with_search_mode(program, mode), ("parallel",), fix
    for keys, (path, layer) in reversed(layers.items()):
        if layer.strategy or layer.layout:
            key = "strategy" if layer.layout is None else "layout"
            variant = with_layer(program, layer, with_strategy(layer, None))
            yield variant, (*keys, key), f"try another `{key}` for `{path}`: with none it compiles"
